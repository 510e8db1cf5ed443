#include "tensor/error.h"

#include <cstdio>
#include <cstdlib>

namespace mg {

// The fewest digits that give the value back. std::to_chars would do, but macOS has it for floats only from 13.3.
std::string number_text(double value) {
  char digits[32];
  for (int count = 15; count <= 17; ++count) {
    std::snprintf(digits, sizeof digits, "%.*g", count, value);
    if (std::strtod(digits, nullptr) == value) break;
  }
  return digits;
}

void throw_error(ErrorKind kind, std::initializer_list<MessagePart> parts) {
  std::string message;
  for (const MessagePart& part : parts) message += part.format(part.value);
  throw Error(kind, message);
}

}  // namespace mg
