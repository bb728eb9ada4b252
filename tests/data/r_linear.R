# Canonical correlations and correspondence analyses of the data sets beside this script.
pupils <- read.csv("holzinger.csv")
answers <- na.omit(read.csv("bfi.csv"))[1:6]

canonical <- cancor(pupils[paste0("x", 1:4)], pupils[paste0("x", 5:9)])
wilks <- summary(manova(as.matrix(pupils[paste0("x", 5:9)]) ~ as.matrix(pupils[paste0("x", 1:4)])), test = "Wilks")
counts <- unclass(table(answers$A2, answers$A3))
simple <- MASS::corresp(counts, nf = 3)
multiple <- MASS::mca(data.frame(lapply(answers, factor)), nf = 3)

jsonlite::write_json(list(
  cancor = list(cor = canonical$cor, xcoef = unname(canonical$xcoef), ycoef = unname(canonical$ycoef[, 1:4]),
                wilks = unname(wilks$stats[1, 2:6])),
  corresp = list(counts = unname(counts), cor = simple$cor, rscore = unname(simple$rscore), cscore = unname(simple$cscore),
                 chisq = unname(suppressWarnings(chisq.test(counts))$statistic)),
  mca = list(d = multiple$d, rs = unname(multiple$rs[1:5, ]), cs = unname(multiple$cs))
), "r_linear.json", digits = I(12), auto_unbox = TRUE)
