# Arguments: a folder of CSV files, then cases as name:factors.
arguments <- commandArgs(trailingOnly = TRUE)
set.seed(0)

fit <- function(case) {
  parts <- strsplit(case, ":")[[1]]
  data <- read.csv(file.path(arguments[1], paste0(parts[1], ".csv")))
  # On breast_cancer the optimiser fails from its one usual start, so it gets more.
  run <- function(starts) {
    factanal(data, as.integer(parts[2]), rotation = "none",
             control = list(nstart = starts, opt = list(maxit = 10000, factr = 1e3)))
  }
  result <- tryCatch(run(1), error = function(e) run(30))
  list(uniquenesses = unname(result$uniquenesses), loadings = unname(unclass(result$loadings)))
}

bfi <- read.csv("bfi.csv")
fiml <- function(factors) {
  model <- lavaan::efa(bfi, nfactors = factors, missing = "fiml", rotation = "none", se = "none",
                       output = "lavaan")
  list(logl = as.numeric(lavaan::logLik(model)),
       noise_variance = unname(diag(lavaan::lavInspect(model, "est")$theta)))
}
saturated <- lavaan::lavInspect(
  lavaan::lavCor(bfi, missing = "fiml", output = "fit", meanstructure = TRUE), "implied")

answers <- list(R = R.version.string, lavaan_fiml = list("3" = fiml(3), "5" = fiml(5)),
                lavaan_moments = list(mean = as.numeric(saturated$mean),
                                      covariance = unname(unclass(saturated$cov))),
                factanal = sapply(arguments[-1], fit, simplify = FALSE))
jsonlite::write_json(answers, "r_answers.json", digits = 10, auto_unbox = TRUE)
