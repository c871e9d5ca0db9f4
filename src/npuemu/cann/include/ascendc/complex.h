// Complex numbers, which arch35 adds, subtracts, multiplies and divides.
#pragma once

#include "ascendc/language.h"

namespace AscendC {

template <typename T>
struct Complex {
    using EleType = T;

    constexpr Complex() = default;
    constexpr Complex(T real, T imag) : real(real), imag(imag) {}

    template <typename U, typename = std::enable_if_t<std::is_convertible_v<U, float>>>
    constexpr Complex(U value) : real(static_cast<T>(value))
    {
    }

    template <typename U>
    constexpr explicit Complex(const Complex<U>& other) : real(other.real), imag(other.imag)
    {
    }

    friend constexpr bool operator==(Complex a, Complex b) { return a.real == b.real && a.imag == b.imag; }
    friend constexpr Complex operator+(Complex a, Complex b) { return {T(a.real + b.real), T(a.imag + b.imag)}; }
    friend constexpr Complex operator-(Complex a, Complex b) { return {T(a.real - b.real), T(a.imag - b.imag)}; }

    friend constexpr Complex operator*(Complex a, Complex b)
    {
        return {T(a.real * b.real - a.imag * b.imag), T(a.real * b.imag + a.imag * b.real)};
    }

    // In double, where the squares cannot overflow.
    friend constexpr Complex operator/(Complex a, Complex b)
    {
        const double c = b.real, d = b.imag, norm = c * c + d * d;
        return {T((a.real * c + a.imag * d) / norm), T((a.imag * c - a.real * d) / norm)};
    }

    T real = 0, imag = 0;
};

} // namespace AscendC

using complex32 = AscendC::Complex<half>;
using complex64 = AscendC::Complex<float>;

namespace npuemu {

template <typename T>
constexpr bool IS_COMPLEX = std::is_same_v<T, complex32> || std::is_same_v<T, complex64>;

} // namespace npuemu
