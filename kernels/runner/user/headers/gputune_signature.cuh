// The templates behind signature.c. Every name has a prefix, since parameters are macros.
#pragma once

template <class... gputune_types> struct gputune_list {
    static constexpr int gputune_count = sizeof...(gputune_types);
};

template <class... gputune_types>
gputune_list<gputune_types...> gputune_list_of(void (*)(gputune_types...));

// Pointer, float, integer, or a class such as __half, of which only the size is known.
template <class gputune_type> constexpr char gputune_kind(gputune_list<gputune_type>)
{
    return __is_class(gputune_type) || __is_union(gputune_type) ? 'c' : 'i';
}

template <class gputune_type> constexpr char gputune_kind(gputune_list<gputune_type *>)
{
    return 'p';
}

template <class gputune_type> constexpr char gputune_kind(gputune_list<gputune_type *__restrict__>)
{
    return 'p';
}

constexpr char gputune_kind(gputune_list<float>)
{
    return 'f';
}

constexpr char gputune_kind(gputune_list<double>)
{
    return 'f';
}

template <int, char, int> constexpr bool gputune_fits(gputune_list<>)
{
    return true;
}

template <int gputune_index, char gputune_wanted, int gputune_bytes, class gputune_first,
          class... gputune_rest>
constexpr bool gputune_fits(gputune_list<gputune_first, gputune_rest...>)
{
    return gputune_index > 0 ? gputune_fits<gputune_index - 1, gputune_wanted, gputune_bytes>(
                                   gputune_list<gputune_rest...>())
                             : sizeof(gputune_first) == gputune_bytes &&
                                   (gputune_kind(gputune_list<gputune_first>()) == gputune_wanted ||
                                    gputune_kind(gputune_list<gputune_first>()) == 'c');
}

// The size of the float or double pointed to, or else 0: other types may be packs, or plain bits.
template <class gputune_type> struct gputune_float {
    static constexpr int gputune_bytes = 0;
};

template <class gputune_type>
struct gputune_float<gputune_type *__restrict__> : gputune_float<gputune_type *> {
};

template <class gputune_type>
struct gputune_float<const gputune_type *> : gputune_float<gputune_type *> {
};

template <> struct gputune_float<float *> {
    static constexpr int gputune_bytes = sizeof(float);
};

template <> struct gputune_float<double *> {
    static constexpr int gputune_bytes = sizeof(double);
};

template <int> constexpr int gputune_float_bytes(gputune_list<>)
{
    return 0;
}

template <int gputune_index, class gputune_first, class... gputune_rest>
constexpr int gputune_float_bytes(gputune_list<gputune_first, gputune_rest...>)
{
    return gputune_index > 0
               ? gputune_float_bytes<gputune_index - 1>(gputune_list<gputune_rest...>())
               : gputune_float<gputune_first>::gputune_bytes;
}
