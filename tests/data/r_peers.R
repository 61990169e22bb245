# Writes r_peers.csv: simulated rows, and R's fitted values. Run it in this folder.
# The saved file is from glmnet 5.0, gss 2.2-10 and mgcv 1.9-4.
library(glmnet)
library(gss)
library(mgcv)

set.seed(1)
n <- 60
rows <- data.frame(a = round(runif(n, 0, 10), 4), b = round(rnorm(n), 4), c = round(rnorm(n, 0, 3), 4))
rows$number <- round(2 * sin(rows$a) + rnorm(n), 4)
rows$two <- rbinom(n, 1, plogis(2.5 * sin(rows$a) + rows$b))
rows$three <- findInterval(rows$a / 3 + rows$b + rnorm(n), c(1, 2.3))
X <- as.matrix(rows[c("a", "b", "c")])

net <- function(y, ...) {
  predict(glmnet(X, y, lambda = 0.04, control = list(thresh = 1e-16), ...), X, type = "response")
}
rows$glmnet_binomial <- net(rows$two, family = "binomial", alpha = 0.6)[, 1]
rows$glmnet_multinomial <- net(rows$three, family = "multinomial")[, 1, 1]
rows$glmnet_grouped <- net(rows$three, family = "multinomial", type.multinomial = "grouped")[, 1, 1]

for (name in c("number", "two")) {
  rows$y <- rows[[name]]
  is_binary <- name == "two"
  fit <- if (is_binary) gssanova(y ~ a, "binomial", data = rows, id.basis = 1:n) else
    ssanova(y ~ a, data = rows, id.basis = 1:n)
  rows[paste0("gss_", name, c("", "_nlambda", "_theta"))] <-
    list(predict(fit, rows), fit$nlambda, fit$theta)
  fit <- gam(y ~ s(a, bs = "cr", k = n), if (is_binary) binomial else gaussian, rows,
             knots = list(a = sort(rows$a)), method = "REML")
  rows[paste0("mgcv_", name, c("", "_sp", "_scale"))] <-
    list(predict(fit), fit$sp, fit$smooth[[1]]$S.scale)
}
rows$y <- NULL
write.csv(signif(rows, 8), "r_peers.csv", row.names = FALSE)
