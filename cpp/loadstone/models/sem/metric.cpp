#include "loadstone/models/sem/metric.hpp"

#include <map>

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::sem {
namespace {

Matrix damped(Matrix information, double damping) {
  auto diagonal = information.diagonal().array();
  diagonal = (diagonal > 0).select(diagonal * (1 + damping), 1.0);
  return information;
}

Matrix solve_lower(const Cholesky& cholesky, Matrix b) {
  if (b.size() > 0) cholesky.factor().triangularView<Eigen::Lower>().solveInPlace(b);
  return b;
}

Vector solve_upper(const Cholesky& cholesky, Vector b) {
  if (b.size() > 0) cholesky.factor().transpose().triangularView<Eigen::Upper>().solveInPlace(b);
  return b;
}

}  // namespace

Layout::Layout(const std::vector<Model*>& models, Index parameters) : parts(models.size()) {
  std::vector<std::map<Index, Index>> places(models.size());
  Indices uses(parameters), shared_place(parameters);
  for (Index g = 0; g < length(models); ++g) {
    for (const Entry& entry : models[g]->entries) {
      if (entry.parameter == Entry::kFixed) continue;
      uses.at(entry.parameter) += places[g].emplace(entry.parameter, 0).second;
    }
  }
  for (Index number = 0; number < parameters; ++number) {
    shared_place[number] = length(shared);
    if (uses[number] > 1) shared.push_back(number);
  }
  for (Index g = 0; g < length(models); ++g) {
    for (const bool is_shared : {false, true}) {
      for (auto& [number, place] : places[g]) {
        if ((uses[number] > 1) != is_shared) continue;
        place = length(parts[g].numbers);
        parts[g].numbers.push_back(number);
        if (is_shared) parts[g].shared_places.push_back(shared_place[number]);
      }
    }
    for (Entry& entry : models[g]->entries) {
      if (entry.parameter != Entry::kFixed) entry.parameter = places[g][entry.parameter];
    }
  }
}

Metric::Metric(const Layout& layout, const std::vector<Matrix>& informations, double damping)
    : layout_(&layout) {
  Matrix shared = Matrix::Zero(length(layout.shared), length(layout.shared)), explained = shared;
  for (Index g = 0; g < length(informations); ++g) {
    check_interrupt();
    const Places places = places_of(layout.parts[g].shared_places);
    const Index privates = layout.parts[g].privates(), others = places.size();
    const Matrix& information = informations[g];
    const Cholesky& block =
        blocks_.emplace_back(damped(information.topLeftCorner(privates, privates), damping));
    const Matrix& link =
        links_.emplace_back(solve_lower(block, information.topRightCorner(privates, others)));
    shared(places, places) += information.bottomRightCorner(others, others);
    explained(places, places) += inner_products(link, link);
  }
  complement_.emplace(damped(std::move(shared), damping) - explained);
}

Vector Metric::solve(Vector score) const {
  const auto privates = [&](Index g) {
    return Places(layout_->parts[g].numbers.data(), layout_->parts[g].privates());
  };
  Vector shared = score(places_of(layout_->shared));
  for (Index g = 0; g < length(blocks_); ++g) {
    const Vector half = solve_lower(blocks_[g], score(privates(g)));
    score(privates(g)) = half;
    shared(places_of(layout_->parts[g].shared_places)) -= inner_products(links_[g], half);
  }
  score(places_of(layout_->shared)) = shared =
      solve_upper(*complement_, solve_lower(*complement_, shared));
  for (Index g = 0; g < length(blocks_); ++g) {
    const Vector known =
        product(links_[g], Vector(shared(places_of(layout_->parts[g].shared_places))));
    score(privates(g)) = Vector(solve_upper(blocks_[g], score(privates(g)) - known));
  }
  return score;
}

}  // namespace loadstone::sem
