import CoreGraphics
import LDRNetFrameCore

/// One frame's result. Where `isPresent` is false, the corners mean nothing.
public struct LocatedDocument: Sendable {
    var core: ldrnet_document
    /// The logits of every class head, end to end.
    public let scores: [Float]
    /// The heads' widths.
    public let classHeads: [Int]
    /// Whether a `DocumentTracker` has seen the document hold still for long enough to capture it.
    public internal(set) var isSteady = false

    init(core: ldrnet_document, scores: [Float], classHeads: [Int]) {
        self.core = core
        self.scores = scores
        self.classHeads = classHeads
    }

    /// A document with corners from elsewhere, such as those that the user has dragged into place.
    public init(corners: [CGPoint], scores: [Float] = [], classHeads: [Int] = []) {
        precondition(corners.count == 4, "A document has four corners.")
        precondition(scores.count == classHeads.reduce(0, +), "The heads must span the scores.")
        var core = ldrnet_document()
        let firstHead = Int32(classHeads.first ?? 0)
        fill(&core.corners, with: coordinates(of: corners))
        core.class_index = ldrnet_best_class(scores, firstHead)
        core.confidence = Float(ldrnet_confidence(scores, firstHead))
        core.present = core.class_index == 0 ? 0 : 1
        self.init(core: core, scores: scores, classHeads: classHeads)
    }

    /// The document's own top-left, bottom-left, bottom-right and top-right, in the frame's
    /// pixels with y growing downwards. They may lie outside the frame.
    public var corners: [CGPoint] {
        let values = outline.map { Double($0) }
        return (0..<4).map { CGPoint(x: values[2 * $0], y: values[2 * $0 + 1]) }
    }

    /// How sure refinement is of the left, bottom, right and top side, from 0 to 1. It is 0 where
    /// the model's side was kept.
    public var certainty: [Double] { floats(in: core.certainty).map { Double($0) } }

    /// Each head's choice. The first of equal scores wins.
    public var classes: [Int] {
        var rest = scores[...]
        return classHeads.map { width in
            defer { rest = rest.dropFirst(width) }
            return Int(ldrnet_best_class(Array(rest), Int32(width)))
        }
    }

    /// The first head's choice: 0 is "no document". A corner model without a head gives 1.
    public var classIndex: Int { Int(core.class_index) }

    public var isPresent: Bool { core.present != 0 }

    /// The probability that there is a document, of whichever class.
    public var confidence: Double { Double(core.confidence) }

    /// How far the document is turned clockwise from upright, in degrees from 0 up to 360.
    public var angle: Double { ldrnet_angle(outline) }

    /// `angle` to the nearest of 0, 90, 180 and 270.
    public var orientation: Int { Int(ldrnet_orientation(outline)) }

    /// The longer of each two opposite sides. Unlike `rectify`, it does not allow for perspective.
    public var rectifiedSize: CGSize {
        var (width, height): (Int32, Int32) = (0, 0)
        ldrnet_outline_size(outline, &width, &height)
        return CGSize(width: Int(width), height: Int(height))
    }

    /// The sum of the squared distances from each corner to the guide's, in pixels squared.
    public func distance(to guide: [CGPoint]) -> Double {
        precondition(guide.count == 4, "A guide has four corners.")
        return ldrnet_distance(outline, coordinates(of: guide))
    }

    /// The 3x3 matrix, row by row, from the frame's (x, y, 1) to an upright image of `size`.
    ///
    /// Nil if the corners are not convex, as those of no flat document could be.
    public func homography(to size: CGSize? = nil) -> [Double]? {
        let target = size ?? rectifiedSize
        var matrix = [Double](repeating: 0, count: 9)
        let status = ldrnet_homography(outline, Double(target.width), Double(target.height), &matrix)
        return status == 0 ? matrix : nil
    }

    /// The corners as the core takes them.
    var outline: [Float] { floats(in: core.corners) }
}
