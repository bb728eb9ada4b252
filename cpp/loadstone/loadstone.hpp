// All that a C++ program needs to fit and to score.

#pragma once

#include "loadstone/factor/fit.hpp"
#include "loadstone/factor/scores.hpp"
#include "loadstone/mixture/fit.hpp"
#include "loadstone/mixture/scores.hpp"
#include "loadstone/mixture/signal.hpp"
