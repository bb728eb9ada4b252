// Rows that lie far from every component.
//
// A few dozen distant rows among many thousands are missing from the samples that starts and splits
// see. So a pass over all the rows can keep the farthest ones, and a component is fitted to those.

#pragma once

#include "loadstone/models/mixture/softmax.hpp"

namespace loadstone::mixture {

class Strays {
 public:
  // Notes the rows of a block that no Gaussian component would give. It must be a GaussianBlock.
  void note(const emission::Block& block, const Softmax& softmax, RowIndices rows,
            const Lane& weights);
  // Ends a pass over one table, by copying the rows that were noted.
  void finish(const Table& table);
  void operator+=(const Strays& more);
  void fields(Archive& archive) { archive(rows_); }

  bool empty() const { return rows_.empty(); }
  // The farthest come first.
  Table table() const;

 private:
  struct Row {
    void fields(Archive& archive) { archive(excess, weight, cells); }

    double excess;  // of its distance over the usual ones
    double weight;
    Index number;
    Vector cells;
  };

  void keep_farthest();

  std::vector<Row> rows_;
};

struct State;

struct Newcomer {
  double gain = 0;    // in the total objective, if no other component had to make room
  double weight = 0;  // of its rows
  emission::Boxed<emission::Emission> emission;  // of one component
};

// The component that gains most on the strays of the last pass.
Newcomer fit_strays(const State& state);

}  // namespace loadstone::mixture
