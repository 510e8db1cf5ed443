// What the user allows kernels to trade for speed. These hold for the whole process.
#pragma once

namespace mg::kernels {

struct Settings {
  // Winograd's float32 convolution mixes neighbouring windows, so it leaves rounding noise where there should be zeros.
  bool allows_winograd = false;

  // A GPU's large float32 products may round their factors to 11 significant bits, and use its matrix units.
  bool allows_tf32 = false;
};

inline Settings settings;

}  // namespace mg::kernels
