// resizer WIDTH HEIGHT PIXEL_STRIDE ROW_STRIDE HALVINGS ORIENTATION CHANNEL... < plane > channels
// It is compiled with a package's own sources, so that it can call their resize directly.
import Foundation

let numbers = CommandLine.arguments.dropFirst().map { Int($0)! }
let layout = Layout(pixelStride: numbers[2], rowStride: numbers[3], halvings: numbers[4])
let channels = FileHandle.standardInput.readDataToEndOfFile().withUnsafeBytes { plane in
    resize(
        plane.baseAddress!, channels: Array(numbers[6...]), layout: layout, width: numbers[0],
        height: numbers[1], turn: Turn(exif: UInt32(numbers[5])))
}
FileHandle.standardOutput.write(Data(channels.joined()))
