// The resize that calibrated and gated the model, as ldrdeploy/data/resize.py defines it. Vision,
// Core Image and vImage filter differently, which moves corners by pixels.

/// How the upright image lies in a frame: swap the axes, then mirror the frame's own.
struct Turn {
    let transposes: Bool
    let mirrorsX: Bool
    let mirrorsY: Bool

    init(exif: UInt32) {
        transposes = exif >= 5
        mirrorsX = [2, 3, 7, 8].contains(exif)
        mirrorsY = [3, 4, 6, 7].contains(exif)
    }

    /// A point in fractions of the upright image, in fractions of the frame.
    func toFrame(_ across: Double, _ down: Double) -> (x: Double, y: Double) {
        let (x, y) = transposes ? (down, across) : (across, down)
        return (mirrorsX ? 1 - x : x, mirrorsY ? 1 - y : y)
    }

    /// Upright pixel (column, row) of a frame of this size lies at `across(column) + down(row)`.
    func offsets(
        in layout: Layout, width: Int, height: Int
    ) -> (across: (Int) -> Int, down: (Int) -> Int) {
        func x(_ index: Int) -> Int {
            ((mirrorsX ? width - 1 - index : index) >> layout.halvings) * layout.pixelStride
        }
        func y(_ index: Int) -> Int {
            ((mirrorsY ? height - 1 - index : index) >> layout.halvings) * layout.rowStride
        }
        if transposes { return (y, x) }
        return (x, y)
    }
}

/// Where one channel's samples lie in memory.
struct Layout {
    let pixelStride: Int
    let rowStride: Int
    /// 1 for chroma at half the resolution.
    var halvings = 0
}

/// The two samples that one output position blends, along one axis.
private struct Tap {
    let first: Int
    let second: Int
    /// The second's share, in 128ths.
    let weight: Int

    static func table(from source: Int, to target: Int, offset: (Int) -> Int) -> [Tap] {
        let isNearest = ModelInfo.resizeMethod == "nearest"
        return (0..<target).map { index in
            if isNearest {
                let pixel = offset((2 * index + 1) * source / (2 * target))
                return Tap(first: pixel, second: pixel, weight: 0)
            }
            let centre = ((2 * index + 1) * source * 128 + target) / (2 * target)
            let position = min(max(centre - 64, 0), (source - 1) * 128)
            let first = position >> 7
            return Tap(
                first: offset(first), second: offset(min(first + 1, source - 1)),
                weight: position & 127)
        }
    }

    func blend(_ first: Int, _ second: Int) -> Int {
        (first &* (128 &- weight) &+ second &* weight &+ 64) >> 7
    }
}

/// The channels at these offsets of a plane, each upright and at the model's size, row by row.
func resize(
    _ plane: UnsafeRawPointer, channels: [Int], layout: Layout, width: Int, height: Int, turn: Turn
) -> [[UInt8]] {
    if let filter = ModelInfo.filter {
        return filter.resize(
            plane, channels: channels, layout: layout, width: width, height: height, turn: turn)
    }
    return channels.map {
        sample(plane + $0, layout: layout, width: width, height: height, turn: turn)
    }
}

/// Resizes one channel by `bilinear` or `nearest`.
private func sample(
    _ samples: UnsafeRawPointer, layout: Layout, width: Int, height: Int, turn: Turn
) -> [UInt8] {
    let (across, down) = turn.offsets(in: layout, width: width, height: height)
    let columns = Tap.table(
        from: turn.transposes ? height : width, to: ModelInfo.inputWidth, offset: across)
    let rows = Tap.table(
        from: turn.transposes ? width : height, to: ModelInfo.inputHeight, offset: down)
    let bytes = samples.assumingMemoryBound(to: UInt8.self)
    return Array(unsafeUninitializedCapacity: rows.count * columns.count) { result, count in
        var index = 0
        for row in rows {
            let (above, below) = (bytes + row.first, bytes + row.second)
            for column in columns {
                let left = row.blend(Int(above[column.first]), Int(below[column.first]))
                let right = row.blend(Int(above[column.second]), Int(below[column.second]))
                result[index] = UInt8(truncatingIfNeeded: column.blend(left, right))
                index &+= 1
            }
        }
        count = index
    }
}

/// YCbCr to RGB, in 16.16 fixed point.
struct ColourMatrix {
    private let black: Int
    private let luma: Int
    private let redFromCr: Int
    private let greenFromCb: Int
    private let greenFromCr: Int
    private let blueFromCb: Int

    /// `red` and `blue` are those colours' shares of the luma.
    init(red: Double, blue: Double, fullRange: Bool) {
        let chroma: Double = fullRange ? 2 * 65536 : 2 * 65536 * 255 / 224
        let green = 1 - red - blue
        black = fullRange ? 0 : 16
        luma = fullRange ? 65536 : 65536 * 255 / 219
        redFromCr = Int(chroma * (1 - red))
        blueFromCb = Int(chroma * (1 - blue))
        greenFromCr = Int(Double(redFromCr) * red / green)
        greenFromCb = Int(Double(blueFromCb) * blue / green)
    }

    func rgb(_ y: UInt8, _ cb: UInt8, _ cr: UInt8) -> (UInt8, UInt8, UInt8) {
        let grey = (Int(y) &- black) &* luma &+ 32768
        let (blue, red) = (Int(cb) &- 128, Int(cr) &- 128)
        let greenLoss = greenFromCb &* blue &+ greenFromCr &* red
        return (
            UInt8(clamping: (grey &+ redFromCr &* red) >> 16),
            UInt8(clamping: (grey &- greenLoss) >> 16),
            UInt8(clamping: (grey &+ blueFromCb &* blue) >> 16)
        )
    }
}
