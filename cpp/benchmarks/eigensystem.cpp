// The time of kernels/eigensystem.hpp beside that of Eigen's solver, on one thread.
//
//     cmake -B build/cpp -DLOADSTONE_INSTRUCTION_SETS=v3
//     cmake --build build/cpp --target benchmark_eigensystem
//     build/cpp/cpp/benchmark_eigensystem
//
// Each step of a fit solves a problem of about three times its number of factors, or one of all the
// features if they are few. PCA solves one of all the features, and needs only the leading vectors.

#include "loadstone/kernels/eigensystem.hpp"

#include <Eigen/Eigenvalues>
#include <cstdio>
#include <ctime>

#include "loadstone/base/parallel.hpp"
#include "loadstone/base/random.hpp"
#include "loadstone/kernels/products.hpp"

namespace ls = loadstone;

// Of the CPU, for one call: the least of five rounds, each of at least 20 ms.
double microseconds(const std::function<void()>& body) {
  double least = ls::kInfinity;
  for (int round = 0; round < 5; ++round) {
    const std::clock_t start = std::clock();
    int calls = 0;
    for (int batch = 1; std::clock() - start < CLOCKS_PER_SEC / 50; calls += batch, batch *= 2) {
      for (int i = 0; i < batch; ++i) body();
    }
    least = std::min(least, 1e6 * (std::clock() - start) / CLOCKS_PER_SEC / calls);
  }
  return least;
}

int main() {
  ls::cap_threads(1);
  ls::Random random(0);
  std::printf("%6s %8s %12s %12s %7s\n", "size", "vectors", "ours, us", "Eigen's, us", "ratio");
  for (ls::Index size : {3, 6, 12, 24, 36, 64, 128, 256, 512, 1024}) {
    ls::Matrix rows(2 * size, size);
    random.fill_normal(Eigen::Map<ls::Vector>(rows.data(), rows.size()));
    const ls::Matrix covariance = ls::inner_products(rows, rows);
    Eigen::SelfAdjointEigenSolver<ls::Matrix> solver;
    const double eigens = microseconds([&] { solver.compute(covariance); });
    for (ls::Index count : {size, ls::Index{10}}) {
      if (count > size) continue;
      const double ours = microseconds([&] { ls::eigensystem(covariance, count); });
      std::printf("%6td %8td %12.1f %12.1f %7.1f\n", size, count, ours, eigens, eigens / ours);
    }
  }
}
