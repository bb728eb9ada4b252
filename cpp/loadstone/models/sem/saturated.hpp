// The derivatives of the saturated model, in which every mean and covariance is a parameter.
//
// They are those of derivatives.hpp, for p + 1 directions: the columns, and a constant. The
// parameters are the pairs of those in packed order (kernels/lanes.hpp), less the last, so the
// covariances come first and then the means. There are so many that the sums over patterns are
// taken as one matrix product, T = sum(vech G vech E' + vech E vech G'), and then
//
//     information[(a, b), (c, d)] = T[(a, c), (b, d)] + T[(a, d), (b, c)].

#pragma once

#include "loadstone/data/source.hpp"

namespace loadstone::sem {

// Both throw std::domain_error unless the covariance is positive definite.

// The observed information. Only its lower triangle is filled.
void saturated_information(const Vector& mean, const Matrix& covariance, const Source& rows,
                           MatrixRef information);

// A column for each row, times the root of its weight.
void saturated_scores(const Vector& mean, const Matrix& covariance, const Table& table,
                      MatrixRef scores);

}  // namespace loadstone::sem
