import CoreGraphics
import CoreML
import CoreVideo
import Foundation
import ImageIO
import LDRNetFrameCore

public enum LocatorError: Error {
    /// The frame is not 32BGRA, 32ARGB or 8-bit bi-planar 4:2:0 (420f, 420v).
    case unsupportedPixelFormat(OSType)
    /// Core Video could not make or lock a pixel buffer.
    case pixelBuffer(CVReturn)
    /// The app was built without this package's resources.
    case modelMissing(String)
    case outputMissing(String)
    /// A frame, a size, a timestamp or the corners cannot be used. The text says why.
    case invalid(String)
    /// Core Graphics could not make a bitmap.
    case outOfMemory
}

/// Finds a document in frames and photos. Several threads may share one locator; calls take turns.
public final class DocumentLocator: @unchecked Sendable {
    public let variant: ModelVariant
    private let model: MLModel
    private let input: CVPixelBuffer
    private var rgb = [UInt8](repeating: 0, count: 3 * ModelInfo.inputWidth * ModelInfo.inputHeight)
    private let workspace = Workspace()
    private let lock = NSLock()

    /// Loads the model without blocking a thread. That takes longest on the first launch.
    public static func load(
        variant: ModelVariant = .recommended,
        computeUnits: MLComputeUnits = DocumentLocator.recommendedComputeUnits
    ) async throws -> DocumentLocator {
        let model = try await ModelLoader(variant, computeUnits: computeUnits).load()
        return try DocumentLocator(model, variant)
    }

    /// As `load`, but it blocks until the model is ready: keep it off the main thread.
    public convenience init(
        variant: ModelVariant = .recommended,
        computeUnits: MLComputeUnits = DocumentLocator.recommendedComputeUnits
    ) throws {
        try self.init(ModelLoader(variant, computeUnits: computeUnits).loadBlocking(), variant)
    }

    private init(_ model: MLModel, _ variant: ModelVariant) throws {
        self.variant = variant
        self.model = model
        input = try makePixelBuffer(width: ModelInfo.inputWidth, height: ModelInfo.inputHeight)
    }

    /// Finds the document. Its corners are in the pixels of `frame` as given.
    ///
    /// - Parameters:
    ///   - orientation: What Vision would take: `.right` for the back camera in portrait.
    ///   - refine: Whether to move the model's sides onto the edges that the frame shows.
    public func locate(
        _ frame: CVPixelBuffer, orientation: CGImagePropertyOrientation = .up,
        refine: Bool = ModelInfo.refines
    ) throws -> LocatedDocument {
        try locate(Frame.buffer(frame), orientation, refine)
    }

    /// The same for a still image. A `CGImage` has no orientation of its own, so pass the photo's.
    public func locate(
        _ image: CGImage, orientation: CGImagePropertyOrientation = .up,
        refine: Bool = ModelInfo.refines
    ) throws -> LocatedDocument {
        try locate(Frame.image(image), orientation, refine)
    }

    private func locate(
        _ source: Frame, _ orientation: CGImagePropertyOrientation, _ refine: Bool
    ) throws -> LocatedDocument {
        try predict(source, orientation) { frame, outputs, scores in
            let refinement = Int32((refine ? LDRNET_REFINE_ON : LDRNET_REFINE_OFF).rawValue)
            var found = ldrnet_document()
            try check(ldrnet_finish(&frame, refinement, outputs, scores, &found, workspace.memory))
            if orientation.isMirrored && ModelInfo.output == "mask" {
                // The corners were fitted to the mask before mirroring, which swaps left and right.
                let (corners, sides) = (floats(in: found.corners), floats(in: found.certainty))
                fill(&found.corners, with: [6, 7, 4, 5, 2, 3, 0, 1].map { corners[$0] })
                fill(&found.certainty, with: [2, 1, 0, 3].map { sides[$0] })
            }
            return LocatedDocument(core: found, scores: scores, classHeads: ModelInfo.classHeads)
        }
    }

    /// Runs the model, and gives `finish` the frame, the corners or the mask, and the scores.
    ///
    /// The core turns frames but does not mirror them. So the model's input is mirrored here where
    /// the orientation asks for that, and its output is mirrored back.
    func predict<Value>(
        _ source: Frame, _ orientation: CGImagePropertyOrientation,
        finish: (inout ldrnet_frame, [Float], [Float]) throws -> Value
    ) throws -> Value {
        lock.lock()
        defer { lock.unlock() }
        return try source.described(rotation: orientation.rotation) { frame in
            try check(ldrnet_prepare_frame(&frame, &rgb, workspace.memory))
            try input.locked([]) {
                try ldrnet_copy_to_bgra(
                    rgb, input.address(), CVPixelBufferGetBytesPerRow(input), ModelInfo.inputWidth,
                    ModelInfo.inputHeight, orientation.isMirrored ? 1 : 0)
            }
            let features = try MLDictionaryFeatureProvider(
                dictionary: ["image": MLFeatureValue(pixelBuffer: input)])
            let results = try model.prediction(from: features)
            func output(_ name: String) throws -> [Float] {
                guard let array = results.featureValue(for: name)?.multiArrayValue else {
                    throw LocatorError.outputMissing(name)
                }
                return MLShapedArray<Float>(array).scalars
            }
            var outputs = try output(ModelInfo.output)
            if orientation.isMirrored { mirror(&outputs) }
            return try finish(&frame, outputs, ModelInfo.classHeads.isEmpty ? [] : output("scores"))
        }
    }
}
