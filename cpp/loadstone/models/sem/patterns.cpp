#include "loadstone/models/sem/patterns.hpp"

#include "loadstone/kernels/products.hpp"

namespace loadstone::sem {

PatternOrder::PatternOrder(const Table& table) : fingerprints_(table) {
  constexpr Index kMostRows = 256;
  const std::vector<std::uint64_t>& prints = fingerprints_.rows;
  for (Index row = 0; row < table.rows; ++row) {
    if (table.weight(row) > 0) order_.push_back(row);
  }
  const auto earlier = [&](Index a, Index b) { return prints[a] < prints[b]; };
  if (!std::is_sorted(order_.begin(), order_.end(), earlier)) {
    std::stable_sort(order_.begin(), order_.end(), earlier);
  }
  for (Index i = 0; i < length(order_); ++i) {
    if (i == 0 || earlier(order_[i - 1], order_[i]) || blocks_.back().size == kMostRows) {
      blocks_.push_back({i, 0});
    }
    ++blocks_.back().size;
  }
}

void PatternBlock::read(const Table& table, const PatternOrder& order, Index block,
                        const Vector& mean, const Matrix& covariance,
                        const Matrix& all_directions) {
  const Index p = table.columns;
  Matrix cells(p, order.rows(block).size);
  read_block(table, order.rows(block), {0, p}, Standardiser::centring(mean), cells);
  if (pattern_ != order.pattern(block)) {
    pattern_ = order.pattern(block);
    seen_.clear();
    for (Index j = 0; j < p; ++j) {
      if (!std::isnan(cells(j, 0))) seen_.push_back(j);
    }
    whitener_ = Cholesky(covariance(seen_, seen_)).whitener().transpose();
    log_peak = whitener_.diagonal().array().log().sum() - 0.5 * kLogTwoPi * length(seen_);
    directions = product(whitener_, all_directions(seen_, Eigen::all));
  }
  if (length(seen_) < p) cells = Matrix(cells(seen_, Eigen::all));
  deviations = product(whitener_, cells);
  if (std::isfinite(deviations.squaredNorm())) return;
  Index largest;
  cells.cwiseAbs().rowwise().maxCoeff().maxCoeff(&largest);
  throw NotFinite(seen_[largest]);
}

}  // namespace loadstone::sem
