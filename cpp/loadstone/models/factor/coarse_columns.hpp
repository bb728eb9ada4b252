// Columns with few values, and the false factors that they give.
//
// Take such a column to be a step function of a standard normal variable, and expand it, once
// standardised, in Hermite polynomials: x = sum_k a_k He_k(z) / sqrt(k!). If the normal variables
// of two columns have the correlation rho, the columns have, by Mehler's formula,
//
//     r = sum_k a_k a'_k rho^k.
//
// The first term has just the factors of the normal variables. The others add "difficulty factors",
// which join items of like skew. So factors are counted on the first term alone.

#pragma once

#include "loadstone/base/archive.hpp"
#include "loadstone/data/table.hpp"

namespace loadstone::factor {

// The weight of each value of a column, for as long as it has few.
struct Tally {
  void add(double value, double weight);
  void operator+=(const Tally& other);
  void fields(Archive& archive) { archive(values, weights, blank, is_coarse); }

  std::vector<double> values, weights;
  double blank = 0;  // the weight of the holes
  bool is_coarse = true;
};

// For each column, from a sample of the rows.
std::vector<Tally> tally_values(Table table);

// Whether enough of these columns are coarse for that to matter.
bool many_are_coarse(const std::vector<Tally>& tallies, const Indices& columns);

// The first term of each correlation among these columns. Any holes were filled with means.
Matrix linear_part(const Matrix& correlations, const std::vector<Tally>& tallies,
                   const Indices& columns);

}  // namespace loadstone::factor
