// resize METHOD WIDTH HEIGHT ROW_BYTES FORMAT ROTATION < frame > the model's input
// methods.hpp includes one release's header for each method, and lists them in METHODS.
#include <iostream>
#include <iterator>

#include "methods.hpp"

int main(int, char **arguments) {
    const auto number = [=](int place) { return std::stoi(arguments[place]); };
    std::vector<char> bytes(std::istreambuf_iterator<char>(std::cin), {});
    bytes.shrink_to_fit();  // So that the address sanitizer sees any read beyond the frame.
    const auto *pixels = reinterpret_cast<const std::uint8_t *>(bytes.data());

#define METHOD(model)                                                                          \
    if (std::string(arguments[1]) == model::resize_method) {                                   \
        std::vector<std::uint8_t> rgb(3 * model::input_width * model::input_height);           \
        model::resize({pixels, number(2), number(3), number(4), model::Format(number(5)), number(6)}, \
                      rgb.data());                                                             \
        std::cout << std::string(rgb.begin(), rgb.end());                                      \
    }
    METHODS
}
