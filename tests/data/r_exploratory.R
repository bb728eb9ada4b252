# Argument: a folder with bfi.csv and wine.csv. Every iteration is run to tight convergence.
folder <- commandArgs(trailingOnly = TRUE)[1]
suppressMessages({library(psych); library(GPArotation)})
plain <- function(x) unname(unclass(x))
tight <- list(opt = list(maxit = 10000, factr = 1))

rotations <- function(A) {
  p <- nrow(A); q <- ncol(A)
  run <- function(f, ...) {
    result <- suppressWarnings(f(A, ..., eps = 1e-7, maxit = 3000))
    list(loadings = plain(result$loadings), phi = if (is.null(result$Phi)) diag(q) else plain(result$Phi))
  }
  kaiser <- plain(varimax(A, eps = 1e-15)$loadings)
  oblique <- promax(kaiser)
  simple <- ifelse(abs(kaiser) > 0.4, kaiser, 0)
  partial <- ifelse(simple == 0, 0, NA)
  list(target = simple, results = list(
    varimax = list(loadings = kaiser, phi = diag(q)),
    promax = list(loadings = plain(oblique$loadings), phi = solve(crossprod(oblique$rotmat))),
    quartimax = run(quartimax), equamax = run(cfT, kappa = q / (2 * p)),
    parsimax = run(cfT, kappa = (q - 1) / (p + q - 2)), crawford_ferguson = run(cfQ, kappa = 0.3),
    oblimin = run(oblimin), oblimin_gamma = run(oblimin, gam = -0.5),
    oblimin_normalized = run(oblimin, normalize = TRUE), quartimin = run(quartimin),
    geomin = run(geominQ), geomin_orthogonal = run(geominT), simplimax = run(simplimax),
    bifactor = run(bifactorT), bifactor_oblique = run(bifactorQ),
    target = run(targetQ, Target = simple), target_orthogonal = run(targetT, Target = simple),
    target_partial = run(targetQ, Target = partial)))
}

analyse <- function(R, n, q, rows = NULL) {
  ml <- factanal(covmat = R, n.obs = n, factors = q, rotation = "none", control = tight)
  A <- plain(ml$loadings)
  rotated <- rotations(A)
  pattern <- rotated$results$oblimin$loadings; phi <- rotated$results$oblimin$phi
  fitted <- cov2cor(tcrossprod(A) + diag(ml$uniquenesses))
  least_squares <- function(method) {
    plain(fa(R, q, n.obs = n, fm = method, rotate = "none", min.err = 1e-10, max.iter = 3000)$loadings)
  }
  dimnames(R) <- list(paste0("v", 1:nrow(R)), paste0("v", 1:nrow(R)))
  syntax <- paste(paste0('efa("all")*f', 1:q, collapse = " + "), "=~", paste(rownames(R), collapse = " + "))
  model <- lavaan::cfa(syntax, sample.cov = R, sample.nobs = n, rotation = "none", se = "none")
  keys <- c("npar", "chisq", "df", "pvalue", "baseline.chisq", "cfi", "tli", "rmsea",
            "rmsea.ci.lower", "rmsea.ci.upper", "srmr", "logl", "aic", "bic")
  invisible(capture.output(scale <- suppressWarnings(suppressMessages(alpha(R, warnings = FALSE)))))
  answer <- list(
    correlation = plain(R), n = n, q = q, loadings = A, uniquenesses = plain(ml$uniquenesses),
    chisq_bartlett = plain(ml$STATISTIC), rotations = rotated,
    minres = least_squares("minres"), principal_axis = least_squares("pa"),
    indices = as.list(lavaan::fitMeasures(model, keys)),
    kmo = KMO(R)$MSA, kmo_per_feature = plain(KMO(R)$MSAi), bartlett = cortest.bartlett(R, n)$chisq,
    map = VSS(R, 8, n.obs = n, rotate = "none", fm = "pc", plot = FALSE)$map,
    standardised_alpha = scale$total$std.alpha,
    determinacy = sqrt(diag(phi %*% t(pattern) %*% solve(fitted, pattern %*% phi))),
    congruence = plain(factor.congruence(pattern, A, digits = 12)))
  if (!is.null(rows)) {
    Z <- scale(rows) * sqrt(n / (n - 1))
    weights <- function(method) factor.scores(fitted, pattern, Phi = phi, method = method)$weights
    answer$scores <- lapply(list(regression = "Thurstone", bartlett = "Bartlett",
                                 anderson_rubin = "Anderson", ten_berge = "tenBerge"),
                            function(method) plain(Z[1:20, ] %*% weights(method)))
  }
  answer
}

bfi_rows <- read.csv(file.path(folder, "bfi.csv")); wine <- read.csv(file.path(folder, "wine.csv"))
sets <- list(bfi = analyse(cor(bfi_rows), nrow(bfi_rows), 5, bfi_rows),
             wine = analyse(cor(wine), nrow(wine), 3, wine),
             harman74 = analyse(datasets::Harman74.cor$cov, 145, 4),
             thurstone = analyse(psych::Thurstone, 213, 3))

holed <- read.csv("bfi.csv")
mixed <- bfi_rows[, 1:6]; mixed$A1 <- as.integer(mixed$A1 > 2)
mixed$sum <- c(scale(rowSums(bfi_rows[, 7:25]))); mixed$other <- c(scale(rowSums(bfi_rows[, 11:15])))
ordinal <- function(data, items, ...) plain(lavaan::lavCor(data, ordered = names(data)[items], ...))
fiml <- lavaan::efa(holed, nfactors = 5, missing = "fiml", rotation = "none", se = "none", output = "lavaan")
harman <- datasets::Harman74.cor$cov
omega <- suppressMessages(omega(harman, 4, fm = "ml", n.obs = 145, plot = FALSE))

jsonlite::write_json(list(
  sets = sets, polychoric = ordinal(bfi_rows, 1:25),
  polychoric_pairwise = ordinal(holed, 1:25, missing = "pairwise"), mixed = ordinal(mixed, 1:6),
  thresholds = plain(lavaan::lavCor(bfi_rows, ordered = names(bfi_rows), output = "th")),
  fiml_indices = as.list(lavaan::fitMeasures(fiml, names(sets$bfi$indices))),
  alpha = alpha(bfi_rows[, 16:20])$total$raw_alpha,
  omega = list(total = omega$omega.tot, hierarchical = omega$omega_h)
), "r_exploratory.json", digits = 8, auto_unbox = TRUE)
