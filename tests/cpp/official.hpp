// Maps our declaration of a function to the type that it should have in the official header.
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
