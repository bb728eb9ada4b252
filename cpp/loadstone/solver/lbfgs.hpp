// The one L-BFGS loop, with its line search. It maximises.
//
// Each step goes along the gradient times an inverse Hessian, which is the problem's first guess
// corrected by the last steps. The line search shortens the step until it gains enough
// (Armijo's rule). If no length does, the last steps are forgotten, and the first guess is tried
// alone. See Nocedal and Wright, Numerical Optimization, algorithms 3.1 and 7.4.

#pragma once

#include <deque>
#include <optional>

#include "loadstone/base/parallel.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone {

inline double dot(const Matrix& a, const Matrix& b) { return a.cwiseProduct(b).sum(); }

// The last steps, and the inverse Hessian that they imply.
class LbfgsMemory {
 public:
  explicit LbfgsMemory(Index most_steps) : most_steps_(most_steps) {}

  bool empty() const { return pairs_.empty(); }
  void clear() { pairs_.clear(); }

  // Over `step` the gradient fell by `fall`. Returns false, and learns nothing, if the function is
  // not concave there.
  bool learn(Matrix step, Matrix fall);

  using FirstGuess = std::function<Matrix(const Matrix&)>;
  Matrix inverse_times(Matrix x, const FirstGuess& first_guess) const;
  // With a multiple of the identity as the first guess.
  Matrix inverse_times(Matrix x) const;

 private:
  struct Pair {
    Matrix step, fall;
    double curvature;
  };
  Index most_steps_;
  std::deque<Pair> pairs_;
};

// What the line search is to try.
struct Line {
  Matrix step;                    // the longest
  double shortest;                // it gives up once a share of the step this small has failed
  double sufficient_gain = 1e-4;  // as a share of what the slope promises; the book's value
  double cut = 3;                 // each try is this many times shorter than the last
};

// A problem derives from this. A Point has a `value` and a `gradient`.
template <class Point>
class Lbfgs {
 public:
  // after_step() is called with `point` up to date, and returns true to end the climb.
  Stop climb(Point& point, Index most_iterations, const std::function<bool()>& after_step = {}) {
    for (iterations_ = 0;;) {
      check_interrupt();
      const std::optional<Line> line = propose(point);
      if (!line) return Stop::converged;
      if (iterations_ >= most_iterations) return Stop::iteration_limit;
      if (search(point, *line)) {
        ++iterations_;
        if (after_step && after_step()) return Stop::requested;
      } else if (const std::optional<Stop> stop = recover(point)) {
        return *stop;
      }
    }
  }

 protected:
  explicit Lbfgs(Index remembered_steps = 60) : memory_(remembered_steps) {}
  ~Lbfgs() = default;

  // The next step, or nothing if the point is near enough to a maximum.
  virtual std::optional<Line> propose(const Point& point) = 0;
  // Where a step leads, or nothing if that is no valid point. The gradient may wait for `accept`.
  virtual std::optional<Point> move(const Point& from, const Matrix& step) = 0;
  // By how much a step may miss the gain that it needs, for the rounding of the values.
  virtual double allowance(const Point& from, const Point& to) const = 0;
  // Teaches the memory a step that is being taken, which is this share of the one proposed.
  virtual void accept(const Point& from, Point& to, const Matrix& step, double share) = 0;
  // After a search that failed. It prepares for another, or returns the reason to stop.
  virtual std::optional<Stop> recover(Point&) {
    if (memory_.empty()) return Stop::stalled;
    memory_.clear();
    return std::nullopt;
  }

  LbfgsMemory memory_;
  Index iterations_ = 0;  // the steps taken, and any failures that `recover` counts

 private:
  bool search(Point& point, const Line& line) {
    const double needed = line.sufficient_gain * line.step.cwiseProduct(point.gradient).sum();
    for (double share = 1;; share /= line.cut) {
      const Matrix step = share * line.step;
      std::optional<Point> next = move(point, step);
      if (next && next->value - point.value > share * needed - allowance(point, *next)) {
        accept(point, *next, step, share);
        point = std::move(*next);
        return true;
      }
      if (!(share > line.shortest)) return false;
    }
  }
};

}  // namespace loadstone
