#include "loadstone/models/sem/model.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::sem {

void Model::set(const Vector& parameters) {
  for (Entry& entry : entries) {
    if (entry.parameter != Entry::kFixed) entry.value = parameters[entry.parameter];
  }
}

Implied::Implied(const Model& model) {
  const Index m = model.variables, p = model.observed();
  Matrix unexplained = Matrix::Identity(m, m);
  for (const Entry& entry : model.entries) {
    if (entry.kind == Kind::path) unexplained(entry.row, entry.column) -= entry.value;
  }
  total = inverse(unexplained);
  Matrix spread = Matrix::Zero(m, m);  // T S
  means = Vector::Zero(m);
  for (const auto& [kind, i, j, parameter, value] : model.entries) {
    if (kind == Kind::intercept) means += value * total.col(i);
    if (kind != Kind::covariance) continue;
    spread.col(j) += value * total.col(i);
    if (i != j) spread.col(i) += value * total.col(j);
  }
  covariance = product(spread, total.transpose());
  observed_mean = model.offset + means.head(p);
  observed_covariance = covariance.topLeftCorner(p, p);
  directions.resize(p, 2 * m + 1);
  directions << total.topRows(p), covariance.topRows(p), Vector::Zero(p);
  constants.resize(2 * m + 1);
  constants << Vector::Zero(m), means, 1;
}

std::vector<Term> terms_of(const Model& model) {
  const Index m = model.variables;
  std::vector<Term> terms;
  for (const Entry& entry : model.entries) {
    if (entry.parameter == Entry::kFixed) continue;
    const Index v = entry.kind == Kind::path         ? m + entry.column
                    : entry.kind == Kind::covariance ? entry.column
                                                     : 2 * m;
    terms.push_back({entry.row, v, v == entry.row ? 0.5 : 1.0, &entry});
  }
  std::stable_sort(terms.begin(), terms.end(), [](const Term& a, const Term& b) {
    return a.entry->parameter < b.entry->parameter;
  });
  return terms;
}

}  // namespace loadstone::sem
