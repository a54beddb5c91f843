import Foundation

#if canImport(CoreGraphics)
    import CoreGraphics
#endif

/// One frame's result. Where `isPresent` is false, the corners mean nothing.
public struct Document: Sendable {
    /// The document's own top-left, bottom-left, bottom-right and top-right, in the frame's
    /// pixels with y growing downwards. They may lie outside the frame.
    public let corners: [CGPoint]
    /// The logits of every class head, end to end.
    public let scores: [Float]
    /// The heads' widths.
    public let classHeads: [Int]

    public init(corners: [CGPoint], scores: [Float] = [], classHeads: [Int] = []) {
        precondition(corners.count == 4, "A document has four corners.")
        precondition(scores.count == classHeads.reduce(0, +), "The heads must span the scores.")
        self.corners = corners
        self.scores = scores
        self.classHeads = classHeads
    }

    /// Each head's choice. The first of equal scores wins.
    public var classes: [Int] {
        heads.map { logits in logits.firstIndex(of: logits.max() ?? 0) ?? 0 }
    }

    /// The first head's choice: 0 is "no document". Without a head it is 1.
    public var classIndex: Int { classes.first ?? 1 }

    public var isPresent: Bool { classIndex != 0 }

    /// The probability that there is a document, of whichever class.
    public var confidence: Double {
        guard let logits = heads.first, let top = logits.max() else { return 1 }
        let odds = logits.map { exp($0 - top) }
        return odds.dropFirst().reduce(0, +) / odds.reduce(0, +)
    }

    /// How far the document is turned clockwise from upright, in degrees from 0 up to 360.
    public var angle: Double {
        let sides = edges
        let (across, down) = (sides[1] - sides[3], sides[0] - sides[2])
        let degrees = atan2(across.y - down.x, across.x + down.y) * 180 / .pi
        return (degrees + 360).truncatingRemainder(dividingBy: 360)
    }

    /// `angle` to the nearest of 0, 90, 180 and 270.
    public var orientation: Int { whole((angle + 45) / 90) % 4 * 90 }

    /// The longer of each two opposite edges, so that rectifying loses no detail.
    public var rectifiedSize: CGSize {
        let lengths = edges.map { hypot($0.x, $0.y) }
        return CGSize(
            width: max(1, whole(max(lengths[1], lengths[3]) + 0.5)),
            height: max(1, whole(max(lengths[0], lengths[2]) + 0.5)))
    }

    /// The sum of the squared distances from each corner to the guide's, in pixels squared.
    public func distance(to guide: [CGPoint]) -> Double {
        precondition(guide.count == 4, "A guide has four corners.")
        let gaps = zip(corners, guide).map { vector($0) - vector($1) }
        return gaps.map { ($0 * $0).sum() }.reduce(0, +)
    }

    /// The 3x3 matrix, row by row, from the frame's (x, y, 1) to an upright image of `size`.
    ///
    /// Nil if the corners are not convex, as those of no flat document could be.
    public func homography(to size: CGSize? = nil) -> [Double]? {
        let sides = edges
        let bends = (0..<4).map { cross(SIMD3(sides[$0], 0), SIMD3(sides[($0 + 1) % 4], 0)).z }
        guard bends.allSatisfy({ $0 > 0 }) || bends.allSatisfy({ $0 < 0 }) else { return nil }

        // x is the distance from the left edge and y that from the top edge, each over w.
        let points = corners.map { SIMD3(vector($0), 1) }
        let (tl, bl, br, tr) = (points[0], points[1], points[2], points[3])
        let (left, top, diagonal) = (cross(tl, bl), cross(tr, tl), cross(tr, bl))
        let x = left / (left * br).sum()
        let y = top / (top * br).sum()
        let w = x + y - diagonal / (diagonal * br).sum()
        let target = size ?? rectifiedSize
        let rows = [x * Double(target.width), y * Double(target.height), w]
        let depth = (w * tl).sum()
        return rows.flatMap { [$0.x, $0.y, $0.z] }.map { $0 / depth }
    }

    /// Left, bottom, right and top, each from one corner to the next.
    private var edges: [SIMD2<Double>] {
        (0..<4).map { vector(corners[($0 + 1) % 4]) - vector(corners[$0]) }
    }

    /// A single logit z stands for the pair (0, z).
    private var heads: [[Double]] {
        var rest = scores.map(Double.init)[...]
        return classHeads.map { width in
            let logits = Array(rest.prefix(width))
            rest = rest.dropFirst(width)
            return width == 1 ? [0] + logits : logits
        }
    }
}

private func vector(_ point: CGPoint) -> SIMD2<Double> {
    SIMD2(Double(point.x), Double(point.y))
}

private func cross(_ a: SIMD3<Double>, _ b: SIMD3<Double>) -> SIMD3<Double> {
    func turned(_ v: SIMD3<Double>) -> SIMD3<Double> { SIMD3(v.y, v.z, v.x) }
    return turned(a * turned(b) - turned(a) * b)
}

/// Rounds down. A NaN from a faulty compute unit gives 0, where `Int(_:)` would end the app.
private func whole(_ value: Double) -> Int {
    Int(exactly: value.rounded(.down)) ?? 0
}
