#include "loadstone/models/factor/draws.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/base/random.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::factor {

void draw(const Parameters& parameters, RowIndices rows, const Vector& scales, std::uint64_t seed,
          const Output& output) {
  const Index p = parameters.features(), q = parameters.factors();
  // Blocks are long enough to repay seeding a generator.
  const Index height = std::max<Index>(24, 16384 / p);
  const Vector deviations = parameters.noise_variance.cwiseSqrt();
  const double work = (2.0 * q + 100) * p * rows.size;
  parallel_for(divide_up(rows.size, height), work, [&](Index index, int) {
    const Range some = piece(index, height, rows.size);
    Random random(seed + index);
    Matrix cells(p, some.size), factors(q, some.size);
    random.fill_normal(cells.reshaped());
    random.fill_normal(factors.reshaped());
    cells.array().colwise() *= deviations.array();
    add_product(cells, parameters.loadings, factors);
    if (scales.size() > 0) cells *= scales.segment(some.first, some.size).asDiagonal();
    cells.colwise() += parameters.mean;
    output.write_block(rows.some(some), cells);
  });
}

}  // namespace loadstone::factor
