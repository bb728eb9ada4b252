# Prints a job and its seconds on each line. Argument: bfi.csv.
suppressMessages({library(psych); library(GPArotation); library(lavaan)})
options(mc.cores = parallel::detectCores())
X <- na.omit(read.csv(commandArgs(trailingOnly = TRUE)[1]))
A <- unclass(factanal(X, 5, rotation = "none")$loadings)
jobs <- list(
  parallel = function() fa.parallel(X, n.iter = 100, plot = FALSE),
  polychoric = function() lavCor(X, ordered = names(X)),
  geomin = function() for (i in 1:30) geominQ(A, Tmat = Random.Start(5)),
  bootstrap = function() fa(X, 5, fm = "ml", rotate = "oblimin", n.iter = 100))
for (name in names(jobs)) {
  times <- replicate(2, system.time(capture.output(suppressWarnings(jobs[[name]]())))[["elapsed"]])
  cat(name, min(times), "\n")
}
