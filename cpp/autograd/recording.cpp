#include "autograd/recording.h"

namespace mg {

void Recording::begin(const char* name, const char* formula, TensorList inputs, TensorList outputs) {
  // Edges first: finding one may record an entry, which must come before this one.
  SmallVector<Entry::Input> sources(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) sources[i].edge = edge_of(inputs[i]);

  entry_ = new_entry(name, formula);
  entry_->inputs = std::move(sources);
  entry_->outputs.reserve(outputs.size());
  for (const Tensor& output : outputs) {
    const int position = int(entry_->outputs.size());
    entry_->outputs.emplace_back(output);
    if (output.defined() && is_floating(output.dtype())) set_edge(output, {entry_, position});
  }
}

}  // namespace mg
