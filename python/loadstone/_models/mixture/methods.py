"""The attributes and methods that every mixture has."""

from numpy.typing import ArrayLike

from loadstone._common.checks import Floats
from loadstone._data.opening import Accepts
from loadstone._estimator.base import Attribute
from loadstone._estimator.capabilities import Mixin, per_row


class Components(Mixin):
    """The value is a `Mixture`."""

    _accepts = Accepts(one_pass=False, moments=False)

    weights_, means_, components_, noise_variance_ = (Attribute() for _ in range(4))
    degrees_of_freedom_ = Attribute()
    lower_bounds_ = Attribute("value.training.objectives")
    lower_bound_ = Attribute("value.training.objective")

    @per_row
    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each component for each row, of shape (n, K)."""
        table, value = self._read(X), self._value
        value.score(table, responsibilities=(shares := table.result(len(value.weights))))
        return shares
