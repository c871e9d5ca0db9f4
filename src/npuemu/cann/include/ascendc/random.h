// Random numbers by Philox4x32 (Salmon, Moraes, Dror and Shaw, 2011): each value of a counter gives four.
#pragma once

#include <array>

#include "ascendc/repeats.h"

namespace AscendC {

constexpr uint16_t PHILOX_KEY_SIZE = 2, PHILOX_COUNTER_SIZE = 4;

using PhiloxKey = uint32_t[PHILOX_KEY_SIZE];
using PhiloxCounter = uint32_t[PHILOX_COUNTER_SIZE];

// A block of columns from a wider table of numbers, whose rows are `stride` apart.
struct PhiloxRandomParams {
    uint32_t stride, row, column;
};

} // namespace AscendC

namespace npuemu {

inline std::array<uint32_t, 4> philox(__uint128_t counter, const uint32_t* key, uint32_t rounds)
{
    auto words = bitCast<std::array<uint32_t, 4>>(counter);
    for (uint32_t round = 0; round < rounds; ++round) {
        const uint64_t first = uint64_t{0xD2511F53} * words[0], second = uint64_t{0xCD9E8D57} * words[2];
        words = {uint32_t(second >> 32) ^ words[1] ^ (key[0] + round * 0x9E3779B9), uint32_t(second),
                 uint32_t(first >> 32) ^ words[3] ^ (key[1] + round * 0xBB67AE85), uint32_t(first)};
    }
    return words;
}

} // namespace npuemu

namespace AscendC {

// A float takes a number's low 23 bits as its fraction of 1.
template <uint16_t rounds = 7, typename T>
void PhiloxRandom(const LocalTensor<T>& dst, const PhiloxKey& key, const PhiloxCounter& counter,
                  const PhiloxRandomParams& table, npuemu::Site site = {})
{
    npuemu::enterTyped<T>("PhiloxRandom", site, typeset::NONE, typeset::INT32S | typeset::F32);
    const auto start = __builtin_bit_cast(__uint128_t, counter);
    T* out = dst.access(int64_t{table.row} * table.column, "dst");
    for (uint64_t row = 0; row < table.row; ++row) {
        for (uint64_t place = row * table.stride; place < row * table.stride + table.column; ++place) {
            const uint32_t number = npuemu::philox(start + place / 4, key, rounds)[place % 4];
            *out++ = std::is_integral_v<T> ? static_cast<T>(number) : static_cast<T>(number % (1 << 23) * 0x1p-23f);
        }
    }
}

template <uint16_t rounds = 7, typename T>
void PhiloxRandom(const LocalTensor<T>& dst, const PhiloxKey& key, const PhiloxCounter& counter, uint16_t count,
                  npuemu::Site site = {})
{
    PhiloxRandom<rounds>(dst, key, counter, PhiloxRandomParams{count, 1, count}, site);
}

} // namespace AscendC
