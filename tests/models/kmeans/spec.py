"""k-means."""

import numpy as np
from sklearn import cluster

import loadstone as ls
from datasets import SAVED_HOLES
from specs import TRANSFORMS, Benchmark, Spec, dense, names


class Centers(Spec):
    """Clusters have no order, so they are put in that of their first coordinates."""

    def scores(self, model, X):
        return dense(model.transform(X))[:, np.argsort(model.cluster_centers_[:, 0])]

    def loadings(self, model):
        centers = model.cluster_centers_[np.argsort(model.cluster_centers_[:, 0])]
        gaps = centers - centers[0]
        return gaps.T / np.abs(gaps).max()

    def means(self, model):
        return model.summary().clusters["share"].to_numpy() @ model.cluster_centers_


def _beside_scikit_learn(p, q):
    peers = {"scikit-learn": cluster.KMeans(5, random_state=0)}
    return [
        Benchmark(ls.KMeans(5), peers, lambda model, X: -model.inertia_ / X.shape[0], "clusters")
    ]


SPECS = [
    Centers(
        ls.KMeans,
        lambda q: ls.KMeans(q, tol=0),
        methods=TRANSFORMS | names("fit summary predict fit_predict score"),
        settings=names("n_clusters init n_init max_iter tol random_state"),
        plots=names("means"),
        free_of="offsets",
        holes="observed cells",
        scores_have_units=True,
        refuses_surplus_factors=False,
        names_dependence=False,
        checked=[ls.KMeans(2)],
        saved={"kmeans": lambda: ls.KMeans(3).fit(SAVED_HOLES)},
        benchmarks=_beside_scikit_learn,
    )
]
