// What a long computation is doing now, for a progress bar.
//
//     const Stage stage("counting factors");
//
// Stages and listeners belong to a thread. They cost nothing while no one listens.

#pragma once

namespace loadstone {

// It hears the name of the present stage when a stage begins, and at each check for an interrupt,
// which is about twenty times a second. It stops the computation by throwing.
using Listener = void (*)(const char* stage);

// Sets this thread's listener, which may be null. Returns the one before.
Listener listen(Listener listener);

// Names the work of this thread while it lives. The innermost name counts, and outside all stages
// the name is "reading rows". The name must outlive the stage.
class Stage {
 public:
  explicit Stage(const char* name);
  // For work that is sometimes a part of other work, which then keeps its name.
  static Stage unless_in_one(const char* name);
  ~Stage();
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

 private:
  Stage();

  const char* outer_;
};

bool is_anyone_listening();

// Tells the listener, if there is one, the present stage.
void report_progress();

}  // namespace loadstone
