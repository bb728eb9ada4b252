# Writes lavaan's data sets, and its answers for the models of sem_models.json.
library(lavaan)
set.seed(0)

holzinger <- HolzingerSwineford1939[c("sex", "ageyr", "school", paste0("x", 1:9))]
holes <- holzinger
for (item in paste0("x", 1:9)) holes[runif(301) < 0.1, item] <- NA
sets <- list(holzinger = holzinger, `holzinger-holes` = holes, democracy = PoliticalDemocracy,
             growth = Demo.growth)
for (name in names(sets)) write.csv(sets[[name]], paste0(name, ".csv"), row.names = FALSE)

models <- jsonlite::fromJSON("sem_models.json")
pieces <- startsWith(names(models), "$")

fit <- function(case) {
  for (piece in names(models)[pieces]) {
    case$syntax <- gsub(piece, models[[piece]], case$syntax, fixed = TRUE)
  }
  data <- read.csv(paste0(case$data, ".csv"))
  options <- case[setdiff(names(case), c("data", "syntax", "growth"))]
  names(options) <- sub("_", ".", names(options))
  if (anyNA(data)) options <- c(options, missing = "ml.x")
  do.call(if (isTRUE(case$growth)) "growth" else "sem",
          c(list(case$syntax, data), options))
}

answers <- function(model) {
  table <- parameterEstimates(model, standardized = TRUE)
  if (is.null(table$group)) table$group <- as.integer(table$op != ":=")
  changes <- tryCatch(modindices(model), error = function(e) NULL)
  changes <- head(changes[order(-changes$mi), intersect(c("lhs", "op", "rhs", "group", "mi", "epc"), names(changes))], 8)
  single <- lavInspect(model, "ngroups") == 1
  list(parameters = table[c("lhs", "op", "rhs", "group", "est", "se", "std.all")],
       indices = as.list(unclass(fitMeasures(model))),
       changes = changes,
       residuals = if (single) unname(unclass(resid(model, "cor")$cov)[1, ]),
       scores = if (single && length(lavNames(model, "lv"))) unname(lavPredict(model)[1:4, , drop = FALSE]))
}

fits <- lapply(models[!pieces], fit)
ratio <- function(names) {
  table <- do.call(lavTestLRT, unname(fits[names]))
  list(models = names, chisq_diff = table[["Chisq diff"]][-1], pvalue = table[["Pr(>Chisq)"]][-1])
}
result <- list(models = lapply(fits, answers),
               ratios = list(ratio(c("configural", "weak", "strong")), ratio(c("weak, MLR", "strong, MLR"))))
jsonlite::write_json(result, "r_sem.json", digits = I(9), auto_unbox = TRUE, dataframe = "columns", na = "null", null = "null")
