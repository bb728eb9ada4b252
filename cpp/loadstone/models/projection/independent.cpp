#include "loadstone/models/projection/independent.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/data/passes.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/solver/lbfgs.hpp"

namespace loadstone::projection {
namespace {

struct Contrasts {
  void operator+=(const Contrasts& more) {
    cross += more.cross;
    each += more.each;
  }
  void fields(Archive& archive) { archive(cross, each); }

  Matrix cross;  // y tanh(y)'
  Matrix each;   // columns: tanh'(y), y^2 tanh'(y), log cosh y
  Tile cells, sources, bent;
};

struct ContrastJob {
  static constexpr const char* kName = "contrasts";
  static constexpr Index kRows = 96;
  using Result = Contrasts;
  using Column = Eigen::Array<double, kRows, 1>;

  Contrasts run(const Part& part) const {
    const Table& table = part.table;
    const Index p = weights.rows(), q = weights.cols();
    const Standardiser centring = Standardiser::centring(centre);
    const auto zero = [&] { return Contrasts{Matrix::Zero(q, q), Matrix::Zero(q, 3), {}, {}, {}}; };
    return reduce(table, {kRows, 4.0 * q + 60.0 * q / p}, zero, [&](Range rows, Contrasts& sums) {
      auto cells = sums.cells.shaped(rows.size, p);
      auto sources = sums.sources.shaped(kRows, q), bent = sums.bent.shaped(kRows, q);
      read_lanes(table, rows, {0, p}, centring, cells);
      sources.setZero();
      add_product(sources.topRows(rows.size), cells, weights);
      Column w = Column::Zero();
      for (Index i = 0; i < rows.size; ++i) w[i] = table.weight(rows.first + i);
      const bool is_plain = (w == 1).all();
      for (Index k = 0; k < q; ++k) {
        const Eigen::Map<const Column> y(sources.col(k).data());
        const Column shifted = 1 + (-2 * y.max(-18.0).min(18.0)).exp(), tanh = 2 / shifted - 1;
        const Column slope = w * (1 - tanh.square());
        Eigen::Map<Column>(bent.col(k).data()) = w * tanh;
        sums.each(k, 0) += slope.sum();
        if (!with_likelihood) continue;
        sums.each(k, 1) += (slope * y.square()).sum();
        // cosh y = exp|y| / (1 + |tanh y|), and one logarithm serves a product of such.
        const Column rest = 1 + tanh.abs();
        sums.each(k, 2) +=
            (w * y.abs()).sum() - (is_plain ? std::log(rest.prod()) : (w * rest.log()).sum());
      }
      add_inner_products(sums.cross, sources, bent);
    });
  }
  void fields(Archive& archive) { archive(centre, weights, with_likelihood); }

  Vector centre;
  Matrix weights;
  bool with_likelihood;
};

Matrix orthogonalised(const Matrix& matrix) {
  const auto [values, vectors] = eigensystem(inner_products(matrix, matrix));
  const Vector scales = values.cwiseMax(1e-16 * values[0] + 1e-300).cwiseSqrt().cwiseInverse();
  return product(matrix, product(vectors * scales.asDiagonal(), vectors.transpose()));
}

struct WhitenedRows {
  Contrasts means(const Matrix& unmixing, bool with_likelihood) const {
    Contrasts sums =
        source.reduce(ContrastJob{centre, product(whitening, unmixing), with_likelihood});
    sums.cross /= weight;
    sums.each /= weight;
    return sums;
  }

  Source source;
  const Vector& centre;
  const Matrix& whitening;
  double weight = source.weight();
};

void fast_ica(const WhitenedRows& rows, Unmixing& found, const StoppingRule& rule,
              const Monitor<Unmixing>& monitor) {
  found.stop = Stop::iteration_limit;
  for (found.iterations = 0;
       found.iterations < rule.max_iterations && found.stop == Stop::iteration_limit;) {
    Contrasts at = rows.means(found.matrix, false);
    at.cross.diagonal() -= at.each.col(0);
    found.tails = -at.cross.diagonal();
    // The next axes, in terms of the present ones, and pointing their way.
    at.cross *= Vector((found.tails.array() > 0).select(-1.0, Vector::Ones(found.tails.size())))
                    .asDiagonal();
    // Sources that are nearly Gaussian can swing for ever, so late steps are shorter.
    if (++found.iterations > 20) at.cross.diagonal().array() += 0.2 * found.tails.cwiseAbs().mean();
    if (at.cross.isZero(0)) at.cross.setIdentity();
    const Matrix turn = orthogonalised(at.cross);
    found.matrix = orthogonalised(product(found.matrix, turn));
    if (1 - turn.diagonal().minCoeff() < rule.tolerance) found.stop = Stop::converged;
    if (monitor && monitor([&] { return found; })) found.stop = Stop::requested;
  }
}

struct InfomaxPoint {
  Matrix unmixing;
  double value;  // the log-likelihood per row, but for a constant
  Matrix gradient, hessian;
};

class Infomax final : Lbfgs<InfomaxPoint> {
 public:
  Infomax(const WhitenedRows& rows, const Vector& tails, const StoppingRule& rule)
      : rows_(rows), light_((tails.array() < 0).cast<double>()), rule_(rule) {}

  void run(Unmixing& found, const Monitor<Unmixing>& monitor) {
    InfomaxPoint point = evaluate(found.matrix);
    found.stop = climb(point, rule_.max_iterations, [&] {
      found.matrix = point.unmixing;
      ++found.iterations;
      return monitor && monitor([&] { return found; });
    });
  }

 private:
  InfomaxPoint evaluate(const Matrix& unmixing) const {
    const Contrasts at = rows_.means(unmixing, true);
    const Matrix covariance = inner_products(unmixing, unmixing);
    const Eigen::ArrayXd signs = 1 - 2 * light_, variances = covariance.diagonal();
    InfomaxPoint point;
    point.unmixing = unmixing;
    point.value = 0.5 * Cholesky(covariance).log_determinant() -
                  (0.5 * light_ * variances + signs * at.each.col(2).array()).sum();
    point.gradient =
        -(at.cross * signs.matrix().asDiagonal() + covariance * light_.matrix().asDiagonal());
    point.gradient.diagonal().array() += 1;
    point.hessian =
        variances.matrix() * (light_ + signs * at.each.col(0).array()).matrix().transpose();
    point.hessian.diagonal() = light_ * variances + signs * at.each.col(1).array();
    return point;
  }

  std::optional<Line> propose(const InfomaxPoint& point) override {
    if (!(point.gradient.cwiseAbs().maxCoeff() > rule_.tolerance)) return std::nullopt;
    // Each 2 x 2 block of the Hessian is lifted until its lower eigenvalue is 0.01.
    const Eigen::ArrayXXd a = point.hessian, b = a.transpose();
    const Eigen::ArrayXXd lift = (0.01 - 0.5 * (a + b - ((a - b).square() + 4).sqrt())).max(0.0);
    Matrix step = memory_.inverse_times(point.gradient, [&](const Matrix& gradient) -> Matrix {
      Matrix solved = ((b + lift) * gradient.array() - gradient.transpose().array()) /
                      ((a + lift) * (b + lift) - 1);
      solved.diagonal() = gradient.diagonal().array() / (1 + point.hessian.diagonal().array());
      return solved;
    });
    step /= std::max(1.0, step.cwiseAbs().maxCoeff() / 0.5);
    return Line{std::move(step), 1e-4};
  }

  std::optional<InfomaxPoint> move(const InfomaxPoint& from, const Matrix& step) override {
    return evaluate(from.unmixing + product(from.unmixing, step));
  }

  double allowance(const InfomaxPoint&, const InfomaxPoint&) const override {
    return 1e-14 * light_.size();
  }

  void accept(const InfomaxPoint& from, InfomaxPoint& to, const Matrix& step, double) override {
    memory_.learn(step, from.gradient - to.gradient);
  }

  const WhitenedRows& rows_;
  Eigen::ArrayXd light_;  // 1 for a source with light tails, and 0 for the others
  StoppingRule rule_;
};

}  // namespace

Unmixing fit_ica(const Source& source, const Vector& centre, const Matrix& whitening,
                 bool by_likelihood, const StoppingRule& rule, Random random,
                 const Monitor<Unmixing>& monitor) {
  const Stage stage = Stage::unless_in_one("fitting");
  const Index q = whitening.cols(), few = std::max<Index>(20'000, 200 * q);
  Unmixing found{
      orthogonalised(Matrix::NullaryExpr(q, q, [&] { return random.normal(); })), {}, {}, 0};
  const StoppingRule rough{1e-3, std::min<Index>(rule.max_iterations, 30)};
  if (source.counted_rows() > 4 * few) {
    // A sample does the early work. It is whitened anew, or its own correlations would mislead it.
    const Table sample = copy_table(source.sample(few, 8, random));
    const Matrix whitened = inner_products(whitening, cells_of(sample).colwise() - centre) *
                            (row_weights(sample) / total_weight(sample)).cwiseSqrt().asDiagonal();
    const auto [values, vectors] = eigensystem(product(whitened, whitened.transpose()));
    const Matrix sample_whitening = whitening * vectors *
                                    values.cwiseMax(0.01).cwiseSqrt().cwiseInverse().asDiagonal() *
                                    vectors.transpose();
    fast_ica({sample, centre, sample_whitening}, found, rough, monitor);
    if (found.stop == Stop::requested) return found;
  }
  const WhitenedRows rows{source, centre, whitening};
  fast_ica(rows, found, by_likelihood ? rough : rule, monitor);
  if (by_likelihood && found.stop != Stop::requested) {
    Infomax(rows, found.tails, rule).run(found, monitor);
  }
  return found;
}

}  // namespace loadstone::projection
