// All of the elementwise definitions that list.h names.
#pragma once

#include "ops/elementwise/activations.h"
#include "ops/elementwise/arithmetic.h"
#include "ops/elementwise/bits.h"
#include "ops/elementwise/complex.h"
#include "ops/elementwise/logic.h"
#include "ops/elementwise/losses.h"
#include "ops/elementwise/rounding.h"
#include "ops/elementwise/selection.h"
#include "ops/elementwise/special.h"
#include "ops/elementwise/transcendental.h"
