// Plain structs as bytes, for a pass that runs in another process of the same build.
//
// A struct lists its members once, in `void fields(Archive&)`, for writing and for reading.

#pragma once

#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "loadstone/base/types.hpp"

namespace loadstone {

class Archive {
 public:
  // One that writes.
  Archive() = default;
  // One that reads. It refers to the bytes.
  explicit Archive(std::string_view bytes) : unread_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (transfer(values), ...);
  }
  std::string& written() { return written_; }

 private:
  void transfer_bytes(void* data, std::size_t size) {
    if (size == 0) return;
    if (!unread_) {
      written_.append(static_cast<const char*>(data), size);
      return;
    }
    if (size > unread_->size()) throw std::runtime_error("A message of a pass is cut short.");
    std::memcpy(data, unread_->data(), size);
    unread_->remove_prefix(size);
  }

  template <class T>
  void transfer(T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      transfer_bytes(&value, sizeof value);
    } else if constexpr (std::is_base_of_v<Eigen::EigenBase<T>, T>) {
      Index rows = value.rows(), columns = value.cols();
      (*this)(rows, columns);
      value.resize(rows, columns);
      transfer_bytes(value.data(), value.size() * sizeof(typename T::Scalar));
    } else {
      value.fields(*this);
    }
  }

  template <class Sequence>
  void transfer_items(Sequence& items) {
    std::size_t size = items.size();
    transfer(size);
    items.resize(size);
    for (auto& item : items) transfer(item);
  }
  template <class T>
  void transfer(std::vector<T>& items) {
    transfer_items(items);
  }
  void transfer(std::string& text) { transfer_items(text); }

  template <class T>
  void transfer(std::optional<T>& value) {
    bool present = value.has_value();
    transfer(present);
    if (present) transfer(value ? *value : value.emplace());
  }

  std::string written_;
  std::optional<std::string_view> unread_;
};

}  // namespace loadstone
