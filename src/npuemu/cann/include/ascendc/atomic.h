// Atomic writes to GM: the mode that makes copies accumulate, and the scalar operations.
#pragma once

#include "ascendc/elements.h"
#include "npuemu/races.h"

namespace npuemu {

template <typename T>
void combine(Atomic operation, void* into, const void* values, size_t bytes)
{
    for (size_t index = 0; index < bytes / sizeof(T); ++index) {
        T& old = static_cast<T*>(into)[index];
        const T value = static_cast<const T*>(values)[index];
        old = operation == Atomic::ADD   ? element::apply<T>(element::Add, old, value)
              : operation == Atomic::MAX ? element::apply<T>(element::Max, old, value)
                                         : element::apply<T>(element::Min, old, value);
    }
}

template <typename T>
Core& setAtomicType(const char* api, Site site)
{
    constexpr unsigned TYPES = typeset::BASIC | typeset::BF16 | typeset::I8;
    Core& current = enterTyped<T>(api, site, TYPES, TYPES);
    current.combine = combine<T>;
    current.atomicSite = site;
    return current;
}

// Copies from UB to GM, accumulating if an atomic mode is on.
inline void storeGlobal(uint8_t* to, const uint8_t* from, size_t bytes)
{
    const Core& current = core();
    if (current.atomic == Atomic::NONE) {
        return writeGlobal(to, from, bytes);
    }
    writeGlobal(to, to, bytes, true);
    races::touch(from, bytes, false);
    current.combine(current.atomic, to, from, bytes);
}

template <typename T, typename Update>
T updateGlobal(const char* api, Site site, T* address, Update update)
{
    enterTyped<T>(api, site, typeset::NONE, typeset::INT32S | typeset::INT64S | typeset::F32);
    writeGlobal(address, address, sizeof(T), true);
    const T old = *address;
    *address = update(old);
    return old;
}

} // namespace npuemu

namespace AscendC {

inline void DisableDmaAtomic() { npuemu::core().atomic = npuemu::Atomic::NONE; }
inline void SetAtomicNone() { DisableDmaAtomic(); }

template <typename T>
void SetAtomicType(npuemu::Site site = {})
{
    npuemu::setAtomicType<T>("SetAtomicType", site);
}

#define NPUEMU_ATOMIC(Name, OPERATION)                                                                                 \
    template <typename T>                                                                                              \
    void SetAtomic##Name(npuemu::Site site = {})                                                                       \
    {                                                                                                                  \
        npuemu::setAtomicType<T>("SetAtomic" #Name, site).atomic = npuemu::Atomic::OPERATION;                          \
    }                                                                                                                  \
    template <typename T>                                                                                              \
    T Atomic##Name(T* address, npuemu::Same<T> value, npuemu::Site site = {})                                          \
    {                                                                                                                  \
        const auto update = [=](T old) { return npuemu::element::Name(old, value); };                                  \
        return npuemu::updateGlobal("Atomic" #Name, site, address, update);                                            \
    }

NPUEMU_ATOMIC(Add, ADD)
NPUEMU_ATOMIC(Max, MAX)
NPUEMU_ATOMIC(Min, MIN)

#undef NPUEMU_ATOMIC

template <typename T>
T AtomicExch(T* address, npuemu::Same<T> value, npuemu::Site site = {})
{
    return npuemu::updateGlobal("AtomicExch", site, address, [=](T) { return value; });
}

template <typename T>
T AtomicCas(T* address, npuemu::Same<T> expected, npuemu::Same<T> value, npuemu::Site site = {})
{
    return npuemu::updateGlobal("AtomicCas", site, address, [=](T old) { return old == expected ? value : old; });
}

} // namespace AscendC
