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

answers <- list(R = R.version.string, factanal = sapply(arguments[-1], fit, simplify = FALSE))
jsonlite::write_json(answers, "r_answers.json", digits = 10, auto_unbox = TRUE)
