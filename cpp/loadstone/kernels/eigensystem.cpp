#include "loadstone/kernels/eigensystem.hpp"

#include <Eigen/Householder>
#include <numeric>

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/lanes.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/simd.hpp"

namespace loadstone {
namespace {

// Q is the product of I - factors[k] v v', where v is column k of `reflectors` below the diagonal.
struct Tridiagonal {
  Vector diagonal, beside, factors;
  Matrix reflectors;
};

// On `size` entries from the diagonal down: column -= v w[0] + w v[0]. Then it adds what the column
// and its mirror image give to y = A u.
void update_and_multiply(double* column, const double* v, const double* w, const double* u,
                         double* y, Index size) {
  using namespace simd;
  const Packet minus_v = broadcast(-v[0]), minus_w = broadcast(-w[0]), first_u = broadcast(u[0]);
  Packet sums = broadcast(0);
  double sum = (column[0] -= 2 * v[0] * w[0]) * u[0];
  Index i = 1;
  for (; i + kWidth <= size; i += kWidth) {
    const Packet a =
        multiply_add(load(v + i), minus_w, multiply_add(load(w + i), minus_v, load(column + i)));
    store(column + i, a);
    store(y + i, multiply_add(a, first_u, load(y + i)));
    sums = multiply_add(a, load(u + i), sums);
  }
  for (; i < size; ++i) {
    column[i] -= v[i] * w[0] + w[i] * v[0];
    y[i] += column[i] * u[0];
    sum += column[i] * u[i];
  }
  y[0] += sum + simd::sum(sums);
}

// A reflection changes A by -v w' - w v'. That is put off until the pass that the next one needs.
Tridiagonal tridiagonalise(Matrix a) {
  const Index n = a.rows();
  Vector diagonal(n), beside = Vector::Zero(n), factors(n), v = beside, w = beside, y(n);
  for (Index k = 0; k < n; ++k) {
    const Index m = n - 1 - k;
    if (m > 256) check_interrupt();
    a.col(k).tail(m + 1) -= w[k] * v.tail(m + 1) + v[k] * w.tail(m + 1);
    diagonal[k] = a(k, k);
    if (m == 0) break;
    auto u = a.col(k).tail(m);
    u.makeHouseholderInPlace(factors[k], beside[k]);
    u[0] = 1;
    y.setZero();
    for (Index j = k + 1; j < n; ++j)
      update_and_multiply(&a(j, j), &v[j], &w[j], &a(j, k), &y[j], n - j);
    v.tail(m) = u;
    w.tail(m) = factors[k] * (y.tail(m) - 0.5 * factors[k] * u.dot(y.tail(m)) * u);
  }
  return {std::move(diagonal), std::move(beside), std::move(factors), std::move(a)};
}

struct Rotations {
  std::vector<Range> sweeps;  // each turns the planes (i, i + 1) for i in its range, downwards
  std::vector<std::pair<double, double>> angles;  // cosines and sines
};

// Leaves the eigenvalues in d.
Rotations diagonalise(Vector& d, Vector& e) {
  const Index n = d.size();
  const auto is_negligible = [&](Index i) {
    return std::abs(e[i]) <= 0.5 * kEpsilon * (std::abs(d[i]) + std::abs(d[i + 1])) + 1e-30;
  };
  Rotations found;
  found.angles.reserve(n * (n + 8));
  for (Index first = 0; first < n - 1;) {
    Index last = first;
    while (last < n - 1 && !is_negligible(last)) ++last;
    if (last == first && ++first) continue;
    if (length(found.sweeps) > 60 * n)
      throw std::domain_error("An eigenproblem does not converge.");
    if (last - first > 256) check_interrupt();
    // The shift is the eigenvalue of the leading corner that is nearer its first entry.
    const double half_gap = (d[first + 1] - d[first]) / (2 * e[first]);
    double chased =
        d[last] - d[first] +
        e[first] / (half_gap + std::copysign(std::sqrt(1 + half_gap * half_gap), half_gap));
    double c = 1, s = 1, moved = 0;
    Index i = last - 1;
    for (; i >= first; --i) {
      const double bulge = s * e[i], kept = c * e[i];
      const double radius = e[i + 1] = std::sqrt(bulge * bulge + chased * chased);
      if (radius < 1e-140) break;  // the matrix has come apart here
      s = bulge / radius;
      c = chased / radius;
      found.angles.emplace_back(c, s);
      const double lower = d[i + 1] - moved, turned = (d[i] - lower) * s + 2 * c * kept;
      moved = s * turned;
      d[i + 1] = lower + moved;
      chased = c * turned - kept;
    }
    d[i + 1] -= moved;
    if (i < first) e[first] = chased;
    e[last] = 0;
    found.sweeps.push_back({i + 1, last - 1 - i});
  }
  return found;
}

constexpr int kLanePackets = kLanes / simd::kWidth;

// x = G_1 ... G_m x
void rotate_back(const Rotations& rotations, Lanes& x) {
  using namespace simd;
  auto angle = rotations.angles.rbegin();
  for (auto sweep = rotations.sweeps.rbegin(); sweep != rotations.sweeps.rend(); ++sweep) {
    double* entry = x.col(sweep->first).data();
    Packet carried[kLanePackets];
    LOADSTONE_UNROLL for (int i = 0; i < kLanePackets; ++i) carried[i] = load(entry + i * kWidth);
    for (Index step = 0; step < sweep->size; ++step, ++angle, entry += kLanes) {
      const Packet c = broadcast(angle->first), s = broadcast(angle->second);
      const Packet minus_s = broadcast(-angle->second);
      LOADSTONE_UNROLL for (int i = 0; i < kLanePackets; ++i) {
        const Packet next = load(entry + kLanes + i * kWidth);
        store(entry + i * kWidth, multiply_add(c, carried[i], multiply(s, next)));
        carried[i] = multiply_add(minus_s, carried[i], multiply(c, next));
      }
    }
    LOADSTONE_UNROLL for (int i = 0; i < kLanePackets; ++i) store(entry + i * kWidth, carried[i]);
  }
}

// x = Q x
void reflect_back(const Tridiagonal& form, Lanes& x) {
  using namespace simd;
  const Index n = x.cols();
  for (Index k = n - 2; k >= 0; --k) {
    Packet along[kLanePackets];
    LOADSTONE_UNROLL for (int i = 0; i < kLanePackets; ++i) along[i] = broadcast(0);
    for (Index j = k + 1; j < n; ++j) {
      const Packet v = broadcast(form.reflectors(j, k));
      LOADSTONE_UNROLL for (int i = 0; i < kLanePackets; ++i) along[i] =
          multiply_add(load(&x(i * kWidth, j)), v, along[i]);
    }
    for (Index j = k + 1; j < n; ++j) {
      const Packet v = broadcast(-form.factors[k] * form.reflectors(j, k));
      double* entry = x.col(j).data();
      LOADSTONE_UNROLL for (int i = 0; i < kLanePackets; ++i)
          store(entry + i * kWidth, multiply_add(along[i], v, load(entry + i * kWidth)));
    }
  }
}

}  // namespace

Eigensystem eigensystem(Matrix symmetric, Index count) {
  const Index n = symmetric.rows();
  count = std::min(count, n);
  symmetric.triangularView<Eigen::StrictlyUpper>().setZero();
  if (!symmetric.allFinite()) throw std::domain_error("An eigenproblem is not finite.");
  const double scale = std::max(n > 0 ? symmetric.cwiseAbs().maxCoeff() : 0, 1e-300);
  symmetric /= scale;
  Tridiagonal form = tridiagonalise(std::move(symmetric));
  const Rotations rotations = diagonalise(form.diagonal, form.beside);

  Indices order(n);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return form.diagonal[a] > form.diagonal[b]; });
  Eigensystem result{scale * form.diagonal(order), Matrix(n, count)};
  parallel_for(divide_up(count, kLanes), 10.0 * n * n * count, [&](Index index, int) {
    const auto [first, size] = piece(index, kLanes, count);
    Lanes x = Lanes::Zero(kLanes, n);
    for (Index i = 0; i < size; ++i) x(i, order[first + i]) = 1;
    rotate_back(rotations, x);
    reflect_back(form, x);
    transpose(result.vectors.middleCols(first, size), x.topRows(size));
  });
  return result;
}

}  // namespace loadstone
