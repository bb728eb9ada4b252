#include "loadstone/models/factor/coarse_columns.hpp"

#include <utility>

#include "loadstone/base/parallel.hpp"

namespace loadstone::factor {
namespace {

constexpr Index kMostValues = 11;
constexpr Index kSampledRows = 2048;  // or one row in 32, if that is more
constexpr Index kTerms = 8;

using Terms = Eigen::Array<double, kTerms, 1>;

double normal_quantile(double share) {
  double low = -9, high = 9;
  while (high - low > 1e-7) {
    const double middle = (low + high) / 2;
    (0.5 * std::erfc(-middle / std::sqrt(2.0)) < share ? low : high) = middle;
  }
  return low;
}

// A step of height h at t adds h phi(t) He_(k-1)(t) / sqrt(k!) to a_k.
Terms hermite_coefficients(const Tally& tally) {
  const Index count = length(tally.values);
  Terms terms = Terms::Zero();
  if (!tally.is_coarse || count < 2) {
    terms[0] = 1;
    return terms;
  }
  const Eigen::Map<const Eigen::ArrayXd> values(tally.values.data(), count),
      weights(tally.weights.data(), count);
  const double seen = weights.sum(), mean = (values * weights).sum() / seen;
  const double deviation = std::sqrt(((values - mean).square() * weights).sum() / seen);
  double below = 0;
  for (Index step = 0; step + 1 < count; ++step) {
    below += weights[step];
    const double t = normal_quantile(below / seen);
    double before = 0, term = (values[step + 1] - values[step]) / deviation *
                              std::exp(-0.5 * (t * t + kLogTwoPi));
    for (Index k = 0; k < kTerms; ++k) {
      const double root = std::sqrt(k + 1.0);
      terms[k] += term / root;
      before = std::exchange(term, (t * term - std::sqrt(1.0 * k) * before) / root);
    }
  }
  return terms * std::sqrt(seen / (seen + tally.blank));
}

// Solves for rho by Newton's method. Where the series is flat, r says little, and steps are short.
double first_term(const Terms& products, double correlation) {
  double rho = std::clamp(correlation / products[0], -0.9, 0.9);
  for (int step = 0; step < 4; ++step) {
    double value = 0, slope = 0;
    for (Index k = kTerms - 1; k >= 0; --k) {
      value = (value + products[k]) * rho;
      slope = slope * rho + (k + 1) * products[k];
    }
    rho = std::clamp(rho - (value - correlation) / std::max(slope, products[0] / 2), -1.0, 1.0);
  }
  return products[0] * rho;
}

}  // namespace

void Tally::add(double value, double weight) {
  if (std::isnan(value)) {
    blank += weight;
    return;
  }
  Index place = 0;
  for (double other : values) place += other < value;
  if (place == length(values) || values[place] != value) {
    is_coarse = is_coarse && length(values) < kMostValues;
    if (!is_coarse) return;
    values.insert(values.begin() + place, value);
    weights.insert(weights.begin() + place, 0);
  }
  weights[place] += weight;
}

void Tally::operator+=(const Tally& other) {
  is_coarse = is_coarse && other.is_coarse;
  blank += other.blank;
  for (Index k = 0; is_coarse && k < length(other.values); ++k) {
    add(other.values[k], other.weights[k]);
  }
}

std::vector<Tally> tally_values(Table table) {
  constexpr Index kBlockRows = 32;
  table.fill = nullptr;
  Random random(0);
  const Index p = table.columns, counted = counted_rows(table);
  const Table sample = sample_rows(table, std::max(kSampledRows, counted / 32), 1, random);
  const double scale = 1.0 * counted / sample.rows;
  const Standardiser as_given = Standardiser::centring(Vector::Zero(p));
  std::vector<Tally> tallies(p);
  Matrix block(p, kBlockRows);
  for (Index index = 0; index < divide_up(sample.rows, kBlockRows); ++index) {
    const Range rows = piece(index, kBlockRows, sample.rows);
    read_block(sample, rows, {0, p}, as_given, block.leftCols(rows.size));
    bool any = false;
    for (Index j = 0; j < p; ++j) {
      for (Index i = 0; i < rows.size && tallies[j].is_coarse; ++i) {
        tallies[j].add(block(j, i), scale * sample.weight(rows.first + i));
      }
      any = any || tallies[j].is_coarse;
    }
    if (!any) break;
  }
  return tallies;
}

bool many_are_coarse(const std::vector<Tally>& tallies, const Indices& columns) {
  const auto is_coarse = [&](Index j) { return tallies[j].is_coarse; };
  return 5 * std::count_if(columns.begin(), columns.end(), is_coarse) >= length(columns);
}

Matrix linear_part(const Matrix& correlations, const std::vector<Tally>& tallies,
                   const Indices& columns) {
  const Index p = length(columns);
  std::vector<Terms> terms;
  for (Index j : columns) terms.push_back(hermite_coefficients(tallies[j]));
  Matrix linear = correlations;
  parallel_for_uneven(p, 16.0 * kTerms * p * p, [&](Index j, int) {
    for (Index i = 0; i < j; ++i) {
      linear(i, j) = linear(j, i) = first_term(terms[i] * terms[j], correlations(i, j));
    }
  });
  return linear;
}

}  // namespace loadstone::factor
