#include "loadstone/base/progress.hpp"

#include <utility>

namespace loadstone {
namespace {

thread_local Listener present_listener = nullptr;
thread_local const char* present_stage = nullptr;
thread_local bool is_reporting = false;

// A listener may itself compute with the library, and must not hear of that.
void tell_listener(const char* stage) {
  if (!is_anyone_listening()) return;
  struct Reporting {
    Reporting() { is_reporting = true; }
    ~Reporting() { is_reporting = false; }
  } reporting;
  present_listener(stage);
}

}  // namespace

Listener listen(Listener listener) { return std::exchange(present_listener, listener); }

Stage::Stage(const char* name) : outer_(present_stage) {
  tell_listener(name);  // first, since no destructor would run if it threw
  present_stage = name;
}

Stage::Stage() : outer_(present_stage) {}

Stage Stage::unless_in_one(const char* name) { return present_stage ? Stage() : Stage(name); }

Stage::~Stage() { present_stage = outer_; }

bool is_anyone_listening() { return present_listener && !is_reporting; }

void report_progress() { tell_listener(present_stage ? present_stage : "reading rows"); }

}  // namespace loadstone
