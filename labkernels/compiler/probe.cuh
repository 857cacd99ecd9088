// Included ahead of every kernel. PTX does not say what a pointer points to, so these templates
// spell each parameter out as integers, which signature.py reads back from a mangled name.
// Every identifier is prefixed, to stay clear of the user's macros.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace lk_probe {

template <bool lk_B> struct lk_if {};
template <> struct lk_if<true> { using lk_type = int; };
template <class lk_T> __device__ lk_T lk_make();

// A scalar type's bit, in the order of signature.SCALARS; 0 for any other type.
template <class lk_T> constexpr int lk_bit = 0;
template <> constexpr int lk_bit<bool> = 1 << 0;
template <> constexpr int lk_bit<char> = 1 << 1;
template <> constexpr int lk_bit<signed char> = 1 << 1;
template <> constexpr int lk_bit<unsigned char> = 1 << 2;
template <> constexpr int lk_bit<short> = 1 << 3;
template <> constexpr int lk_bit<unsigned short> = 1 << 4;
template <> constexpr int lk_bit<int> = 1 << 5;
template <> constexpr int lk_bit<unsigned> = 1 << 6;
template <> constexpr int lk_bit<long> = sizeof(long) == 4 ? 1 << 5 : 1 << 7;
template <> constexpr int lk_bit<unsigned long> = sizeof(long) == 4 ? 1 << 6 : 1 << 8;
template <> constexpr int lk_bit<long long> = 1 << 7;
template <> constexpr int lk_bit<unsigned long long> = 1 << 8;
template <> constexpr int lk_bit<__half> = 1 << 9;
template <> constexpr int lk_bit<__half2> = 1 << 9;
template <> constexpr int lk_bit<float> = 1 << 10;
template <> constexpr int lk_bit<double> = 1 << 11;
template <> constexpr int lk_bit<__nv_bfloat16> = 1 << 12;
template <> constexpr int lk_bit<__nv_bfloat162> = 1 << 12;
template <class lk_T> constexpr int lk_bit<lk_T*> = 1 << 13;
constexpr int lk_ANY = (1 << 14) - 1;

// Converts to the scalars in the mask and to nothing else, so S{any, any, float} compiles exactly
// when the third scalar inside S is a float.
template <int lk_MASK> struct lk_scalar {
  template <class lk_T, typename lk_if<(lk_bit<lk_T> & lk_MASK) != 0>::lk_type = 0>
  __device__ operator lk_T() const;
};
// NVRTC rejects a pack that fills an aggregate's last member, so the box adds one more.
struct lk_end { __device__ lk_end() {} };
template <class lk_T> struct lk_box { lk_T lk_value; lk_end lk_last; };
template <class lk_T, class... lk_A>
__device__ auto lk_takes(int) -> decltype(lk_box<lk_T>{lk_make<lk_A>()...}, char());
template <class lk_T, class... lk_A> __device__ int lk_takes(...);

template <class lk_T, int lk_MASK, class... lk_Before> __device__ constexpr int lk_next() {
  if constexpr (lk_MASK > lk_ANY) return 0;
  else if constexpr (sizeof(lk_takes<lk_T, lk_Before..., lk_scalar<lk_MASK>>(0)) == 1) return lk_MASK;
  else return lk_next<lk_T, lk_MASK * 2, lk_Before...>();
}

// The bits of all scalar types inside a struct; 0 where they cannot all be found.
template <class lk_T, class... lk_Before> __device__ constexpr int lk_members(int lk_found) {
  if constexpr (sizeof(lk_takes<lk_T, lk_Before..., lk_scalar<lk_ANY>>(0)) != 1) return lk_found;
  else if constexpr (sizeof...(lk_Before) == 64) return 0;
  else return lk_members<lk_T, lk_Before..., lk_scalar<lk_ANY>>(lk_found | lk_next<lk_T, 1, lk_Before...>());
}

template <class lk_T> __device__ constexpr int lk_scalars() {
  if constexpr (lk_bit<lk_T> != 0) return lk_bit<lk_T>;
  else if constexpr (__is_enum(lk_T)) return lk_bit<__underlying_type(lk_T)>;
  else if constexpr (__is_aggregate(lk_T) && !__is_union(lk_T)) return lk_members<lk_T>(0);
  else return 0;
}

template <class lk_T, class = int> struct lk_layout {  // void, or a type that is only declared
  static constexpr int lk_size = 0, lk_align = 1, lk_inside = 0;
};
template <class lk_T> struct lk_layout<lk_T, typename lk_if<(sizeof(lk_T) > 0)>::lk_type> {
  static constexpr int lk_size = sizeof(lk_T), lk_align = alignof(lk_T), lk_inside = lk_scalars<lk_T>();
};

template <int...> struct lk_numbers {};
template <class lk_T, int lk_POINTER, int lk_CONST> struct lk_element {
  using lk_type = lk_numbers<lk_POINTER, lk_CONST, lk_layout<lk_T>::lk_size,
                             lk_layout<lk_T>::lk_align, lk_layout<lk_T>::lk_inside>;
};
template <class lk_T, int lk_CONST> struct lk_pointee : lk_element<lk_T, 1, lk_CONST> {};
template <class lk_T, int lk_CONST> struct lk_qualified : lk_pointee<lk_T, lk_CONST> {};
template <class lk_T, int lk_CONST> struct lk_qualified<const lk_T, lk_CONST> : lk_qualified<lk_T, 1> {};
template <class lk_T, int lk_CONST> struct lk_qualified<volatile lk_T, lk_CONST> : lk_qualified<lk_T, lk_CONST> {};
template <class lk_T, int lk_CONST> struct lk_qualified<const volatile lk_T, lk_CONST> : lk_qualified<lk_T, 1> {};
template <class lk_T, decltype(sizeof(0)) lk_N, int lk_CONST>
struct lk_pointee<lk_T[lk_N], lk_CONST> : lk_pointee<lk_T, lk_CONST> {};

template <class lk_T> struct lk_parameter : lk_element<lk_T, 0, 0> {};
template <class lk_T> struct lk_parameter<lk_T*> : lk_qualified<lk_T, 0> {};
template <class lk_T> struct lk_parameter<lk_T* __restrict__> : lk_qualified<lk_T, 0> {};

// One flat list of numbers: mangling would abbreviate a type that occurs twice.
template <class... lk_L> struct lk_join { using lk_type = lk_numbers<>; };
template <int... lk_A> struct lk_join<lk_numbers<lk_A...>> { using lk_type = lk_numbers<lk_A...>; };
template <int... lk_A, int... lk_B, class... lk_L>
struct lk_join<lk_numbers<lk_A...>, lk_numbers<lk_B...>, lk_L...> : lk_join<lk_numbers<lk_A..., lk_B...>, lk_L...> {};

template <class... lk_P>
__device__ typename lk_join<typename lk_parameter<lk_P>::lk_type...>::lk_type lk_describe(void (*)(lk_P...));
template <class lk_T> __device__ char lk_signature;

}  // namespace lk_probe
