// TransDataTo5HD: transposing sixteen 32-byte blocks that may lie anywhere in UB.
#pragma once

#include "ascendc/tensors.h"

namespace AscendC {

constexpr int NCHW_CONV_ADDR_LIST_SIZE = 16;

struct TransDataTo5HDParams {
    TransDataTo5HDParams() = default;

    TransDataTo5HDParams(bool toHighHalf, bool fromHighHalf, uint8_t repeats, uint16_t dstStride, uint16_t srcStride)
        : dstHighHalf(toHighHalf), srcHighHalf(fromHighHalf), repeatTimes(repeats), dstRepStride(dstStride),
          srcRepStride(srcStride)
    {
    }

    bool dstHighHalf = false, srcHighHalf = false; // for 8-bit types
    uint8_t repeatTimes = 1;
    uint16_t dstRepStride = 0, srcRepStride = 0;
};

template <typename T>
void TransDataTo5HD(const uint64_t* dstList, const uint64_t* srcList, const TransDataTo5HDParams& params,
                    npuemu::Site site = {})
{
    constexpr unsigned TYPES = typeset::FLOATS | typeset::INT8S | typeset::INT16S | typeset::INT32S;
    npuemu::enterTyped<T>("TransDataTo5HD", site, TYPES, TYPES | typeset::BF16);
    constexpr int BLOCKS = NCHW_CONV_ADDR_LIST_SIZE;
    constexpr int WIDTH = sizeof(T) == 4 ? 8 : 16; // the elements of each block that move
    const auto block = [](uint64_t address, int64_t skipped, bool highHalf, bool writes) {
        T* first = reinterpret_cast<T*>(address + skipped * npuemu::BLOCK_BYTES) + (sizeof(T) == 1 && highHalf) * WIDTH;
        npuemu::checkLocalPointer(first, WIDTH * sizeof(T), WIDTH * sizeof(T), writes);
        return first;
    };
    for (int repeat = 0; repeat < params.repeatTimes; ++repeat) {
        const int step = params.repeatTimes == 1 ? 1 : repeat; // a single repeat starts one stride on
        T transposed[BLOCKS * WIDTH];
        for (int row = 0; row < BLOCKS; ++row) {
            const T* from = block(srcList[row], step * params.srcRepStride, params.srcHighHalf, false);
            for (int column = 0; column < WIDTH; ++column) {
                transposed[column * BLOCKS + row] = from[column];
            }
        }
        for (int row = 0; row < BLOCKS; ++row) {
            T* to = block(dstList[row], step * params.dstRepStride, params.dstHighHalf, true);
            memcpy(to, transposed + row * WIDTH, WIDTH * sizeof(T));
        }
    }
}

template <typename T>
void TransDataTo5HD(const LocalTensor<T> (&dstList)[NCHW_CONV_ADDR_LIST_SIZE],
                    const LocalTensor<T> (&srcList)[NCHW_CONV_ADDR_LIST_SIZE], const TransDataTo5HDParams& params,
                    npuemu::Site site = {})
{
    uint64_t to[NCHW_CONV_ADDR_LIST_SIZE], from[NCHW_CONV_ADDR_LIST_SIZE];
    for (int index = 0; index < NCHW_CONV_ADDR_LIST_SIZE; ++index) {
        to[index] = dstList[index].GetPhyAddr(0, site);
        from[index] = srcList[index].GetPhyAddr(0, site);
    }
    TransDataTo5HD<T>(to, from, params, site);
}

// Internal to CANN, but ops call it.
template <typename T>
void TransDataTo5HDImpl(T* const* dstList, T* const* srcList, const TransDataTo5HDParams& params, npuemu::Site site = {})
{
    uint64_t to[NCHW_CONV_ADDR_LIST_SIZE], from[NCHW_CONV_ADDR_LIST_SIZE];
    for (int index = 0; index < NCHW_CONV_ADDR_LIST_SIZE; ++index) {
        to[index] = reinterpret_cast<uint64_t>(dstList[index]);
        from[index] = reinterpret_cast<uint64_t>(srcList[index]);
    }
    TransDataTo5HD<T>(to, from, params, site);
}

template <typename T>
void TransDataTo5HD(const LocalTensor<uint64_t>& dstList, const LocalTensor<uint64_t>& srcList,
                    const TransDataTo5HDParams& params, npuemu::Site site = {})
{
    npuemu::enter("TransDataTo5HD", site);
    TransDataTo5HD<T>(dstList.access(NCHW_CONV_ADDR_LIST_SIZE, "the list of destinations"),
                      srcList.access(NCHW_CONV_ADDR_LIST_SIZE, "the list of sources"), params, site);
}

} // namespace AscendC
