// The resize methods with more than two taps, as ldrdeploy/data/resize.py defines them.

/// How much a source pixel counts, by its distance from the centre of a result pixel.
struct Filter: Sendable {
    /// One cubic for each unit of distance. Without any, a pixel counts by the area that is covered.
    let curve: [[Int]]
    /// Whether the curve widens as the image shrinks, and leaves out pixels beyond the edges.
    let antialiases: Bool
    let weightBits: Int
    let distanceBits: Int

    /// The taps of one result pixel: each sample's offset in bytes, and its weight.
    private typealias Span = [(offset: Int, weight: Int32)]

    /// The channels at these offsets of a plane, each upright and at the model's size, row by row.
    ///
    /// The sums are exact, so the frame's own rows can be added first whichever way up it is.
    func resize(
        _ plane: UnsafeRawPointer, channels: [Int], layout: Layout, width: Int, height: Int,
        turn: Turn
    ) -> [[UInt8]] {
        let (newWidth, newHeight) = (ModelInfo.inputWidth, ModelInfo.inputHeight)
        let (oldWidth, oldHeight) = turn.transposes ? (height, width) : (width, height)
        let enlarged = oldWidth < newWidth || oldHeight < newHeight
        let offsets = turn.offsets(in: layout, width: width, height: height)
        let across = spans(from: oldWidth, to: newWidth, enlarged: enlarged, offset: offsets.across)
        let down = spans(from: oldHeight, to: newHeight, enlarged: enlarged, offset: offsets.down)
        let (rows, columns) = turn.transposes ? (across, down) : (down, across)
        let (rowStep, columnStep) = turn.transposes ? (1, newWidth) : (newWidth, 1)

        let rowBytes = ((width - 1) >> layout.halvings) * layout.pixelStride + channels.max()! + 1
        let sums = UnsafeMutablePointer<Int32>.allocate(capacity: rowBytes)
        defer { sums.deallocate() }
        let shift = Int32(2 * weightBits)
        var results = channels.map { _ in [UInt8](repeating: 0, count: newWidth * newHeight) }
        for (y, row) in rows.enumerated() {
            sums.initialize(repeating: 0, count: rowBytes)
            for tap in row {
                let bytes = (plane + tap.offset).assumingMemoryBound(to: UInt8.self)
                for index in 0..<rowBytes { sums[index] &+= tap.weight &* Int32(bytes[index]) }
            }
            for (number, channel) in channels.enumerated() {
                for (x, column) in columns.enumerated() {
                    var total: Int32 = 1 &<< (shift - 1)
                    for tap in column { total &+= tap.weight &* sums[tap.offset &+ channel] }
                    results[number][y * rowStep + x * columnStep] = UInt8(clamping: total &>> shift)
                }
            }
        }
        return results
    }

    /// Positions are whole numbers: a source pixel is 2 * target long, and a result 2 * source.
    private func spans(
        from source: Int, to target: Int, enlarged: Bool, offset: (Int) -> Int
    ) -> [Span] {
        let unit = 2 * (antialiases ? max(source, target) : target)
        let reach = curve.isEmpty ? source + target : unit * curve.count
        let margin = antialiases ? 0 : curve.count

        func share(at distance: Int) -> Int {
            if curve.isEmpty { return min(reach - distance, 2 * min(source, target)) }
            let step = (distance << distanceBits) / unit
            return curve[step >> distanceBits].reduce(0) { (($0 * step) >> distanceBits) + $1 }
        }

        return (0..<target).map { index in
            let centre = (2 * index + 1) * source
            let start = max((centre - reach + 5 * target) / (2 * target) - 2, -margin)
            let stop = min((centre + reach + target - 1) / (2 * target), source + margin)
            let last = curve.isEmpty && enlarged ? min(start + 1, source - 1) : source - 1
            let shares = (start..<stop).map { share(at: abs((2 * $0 + 1) * target - centre)) }
            let total = shares.reduce(0, +)

            // The running total starts at one whole, so that it is never negative.
            var (running, before) = (total, 1 << weightBits)
            var span: Span = []
            for (pixel, part) in zip(start..<stop, shares) {
                running += part
                let rounded = ((running << (weightBits + 1)) + total) / (2 * total)
                let place = offset(min(max(pixel, 0), last))
                if span.last?.offset != place { span.append((place, 0)) }
                span[span.count - 1].weight += Int32(rounded - before)
                before = rounded
            }
            return span
        }
    }
}
