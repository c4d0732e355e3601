// Turns our declaration of a function into the one that its official header should have.
#pragma once

// Our type, as the official header spells it.
template <class Ours>
struct Official {
  using Type = Ours;
};
template <class Ours>
struct Official<Ours*> {
  using Type = typename Official<Ours>::Type*;
};
template <class Result, class... Parameters>
struct Official<Result(Parameters...)> {
  using Type = typename Official<Result>::Type(typename Official<Parameters>::Type...);
};
#define SAME_TYPE(Ours, Theirs)                  \
  static_assert(sizeof(Ours) == sizeof(Theirs)); \
  template <>                                    \
  struct Official<Ours> {                        \
    using Type = Theirs;                         \
  }
