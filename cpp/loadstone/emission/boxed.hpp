// An object of any class derived from Base, held as a value: it is copied with its holder, and can
// travel through an Archive to another process of the same build.

#pragma once

#include <map>
#include <memory>
#include <typeinfo>

#include "loadstone/base/archive.hpp"

namespace loadstone::emission {

// The derived class needs a default constructor, and must override Base's `fields`.
template <class Base>
class Boxed {
 public:
  Boxed() = default;
  template <class Derived, class = std::enable_if_t<std::is_base_of_v<Base, Derived>>>
  Boxed(Derived value)
      : value_(std::make_unique<Derived>(std::move(value))), make_(kMaker<Derived>) {}
  Boxed(const Boxed& other)
      : value_(other.value_ ? other.make_(other.value_.get()) : nullptr), make_(other.make_) {}
  Boxed(Boxed&&) = default;
  Boxed& operator=(const Boxed& other) { return *this = Boxed(other); }
  Boxed& operator=(Boxed&&) = default;

  Base& operator*() { return *value_; }
  const Base& operator*() const { return *value_; }
  Base* operator->() { return value_.get(); }
  const Base* operator->() const { return value_.get(); }
  // Throws std::bad_cast if the object is of another class.
  template <class Derived>
  Derived& as() {
    return dynamic_cast<Derived&>(*value_);
  }
  template <class Derived>
  const Derived& as() const {
    return dynamic_cast<const Derived&>(*value_);
  }

  // A box that is written must be full, and one that is read must be empty.
  void fields(Archive& archive) {
    const Base* held = value_.get();
    std::string name = held ? typeid(*held).name() : "";
    archive(name);
    if (!held) {
      make_ = makers().at(name);
      value_ = make_(nullptr);
    }
    value_->fields(archive);
  }

 private:
  // Gives a copy of the original, or a default object if that is null.
  using Maker = std::unique_ptr<Base> (*)(const Base* original);

  template <class Derived>
  static std::unique_ptr<Base> make(const Base* original) {
    return original ? std::make_unique<Derived>(static_cast<const Derived&>(*original))
                    : std::make_unique<Derived>();
  }
  static std::map<std::string, Maker>& makers() {
    static std::map<std::string, Maker> by_name;
    return by_name;
  }
  // Every class that is ever boxed is known by name from the start, in every process.
  template <class Derived>
  static inline const Maker kMaker = makers()[typeid(Derived).name()] = &make<Derived>;

  std::unique_ptr<Base> value_;
  Maker make_ = nullptr;
};

}  // namespace loadstone::emission
