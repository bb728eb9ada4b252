// All that a C++ program needs to fit factor models and mixtures, and to score with them.

#pragma once

#include "loadstone/models/factor/fit.hpp"
#include "loadstone/models/factor/scores.hpp"
#include "loadstone/models/mixture/fit.hpp"
#include "loadstone/models/mixture/scores.hpp"
#include "loadstone/models/mixture/signal.hpp"
