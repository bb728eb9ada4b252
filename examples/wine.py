"""Three factors of 13 chemical measurements on 178 wines, straight from the raw units."""

import pandas as pd
from sklearn.datasets import load_wine

import loadstone as ls

wines = load_wine(as_frame=True).data
model = ls.FactorAnalysis(n_components=3).fit(wines)

table = pd.DataFrame(model.loadings_, index=wines.columns, columns=["F1", "F2", "F3"])
print(table.assign(uniqueness=model.uniquenesses_).round(2).to_string())
