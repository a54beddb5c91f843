// scan WIDTH HEIGHT ROTATION < a BGR frame > JSON
// Uses the headers of two releases, beside the C header of a library with the name of one of them.
#include <iostream>
#include <iterator>

#include "ldrnet.h"
#define ALIGNED "the program's own macro"
#include "corners/ldrnet_openvino.hpp"
#include "masks/pages_openvino.hpp"

static_assert(sizeof ALIGNED > 8 && LDRNET_INPUT_WIDTH == 32, "The headers must restore macros.");

template <typename Values> void print(const char *name, const Values &values) {
    std::cout << '"' << name << "\": [";
    for (std::size_t at = 0; at < values.size(); ++at) std::cout << (at ? "," : "") << +values[at];
    std::cout << "],\n";
}

int main(int, char **arguments) {
    const int width = std::stoi(arguments[1]), height = std::stoi(arguments[2]), rotation = std::stoi(arguments[3]);
    const std::vector<std::uint8_t> pixels(std::istreambuf_iterator<char>(std::cin), {});
    const ldrnet_openvino::Frame frame{pixels.data(), width, height, 3 * width, ldrnet_openvino::Format::bgr, rotation};
    ldrnet_openvino::Locator locator("corners/model.xml");
    auto result = locator.locate(frame);
    std::cout << '{';
    print("refined", result.corners);
    print("certainty", result.certainty);
    print("rough", locator.locate(frame, false).corners);
    print("homography", *result.homography(100, 100));

    pages_openvino::Locator segmenter("masks/model.xml");
    const pages_openvino::Frame same{pixels.data(), width, height, 3 * width, pages_openvino::Format::bgr, rotation};
    print("fitted", segmenter.locate(same, true).corners);
    print("certainty by default", segmenter.locate(same).certainty);

    const auto image = ldrnet_openvino::rectify(frame, result.corners);
    print("shape", std::array{image.height, image.width, 3});
    print("image", image.pixels);

    ldrnet_openvino::Tracker tracker;
    std::vector<int> steady;
    for (int number = 0; number < 60; ++number) steady.push_back(tracker.track(result, number / 30.0).steady);
    print("steady", steady);
    result.present = false;
    print("present", std::array{tracker.track(result, 2).present, tracker.track(result, 9).present});
    std::cout << "\"orientation\": " << result.orientation() << "}\n";
}
