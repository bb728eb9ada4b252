// A pass of Gaussian or Student's t components over one table.

#pragma once

#include "loadstone/emission/gaussian/density.hpp"
#include "loadstone/emission/gaussian/gaussian.hpp"

namespace loadstone::emission {

// The sums of factor::Statistics that the M-step reads.
enum class Sums { all, second };

class GaussianEvaluator final : public Evaluator {
 public:
  GaussianEvaluator(const GaussianEmission& emission, const Table& table, Indices active, Sums sums,
                    Precision precision);

  std::unique_ptr<Block> new_block() const override;
  Boxed<Statistics> new_statistics() const override;
  void log_density(RowIndices rows, Block& block) const override;
  void add(Block& block, Index c, const Lane& weights, Statistics& statistics) const override;
  void finish(Statistics& statistics) const override;

 private:
  // For the blur's work on each component.
  void for_each_active(const std::function<void(Index)>& body) const;

  const GaussianEmission& emission_;
  Indices active_;
  Sums sums_;
  Precision precision_;
  Reading reading_;
  GaussianDensity density_;
  std::vector<Vector> offsets_;  // the means, less the centre of the rows
  std::optional<Blur> blur_;
};

}  // namespace loadstone::emission
