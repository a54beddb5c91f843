import CoreML
import CoreVideo
import Foundation
import ImageIO

public enum LocatorError: Error {
    /// The frame is not 32BGRA, 32ARGB or 8-bit bi-planar 4:2:0 (420f, 420v).
    case unsupportedPixelFormat(OSType)
    /// Core Video could not make or lock a pixel buffer.
    case pixelBuffer(CVReturn)
    /// The app was built without this package's resources.
    case modelMissing(String)
    case outputMissing(String)
}

/// Finds a document in camera frames. Several threads may share one locator; calls take turns.
public final class DocumentLocator: @unchecked Sendable {
    public let variant: ModelVariant
    private let model: MLModel
    private let input: CVPixelBuffer
    private let lock = NSLock()

    /// Loads the model, which takes longest on the first launch: keep it off the main thread.
    public init(variant: ModelVariant = .recommended, computeUnits: MLComputeUnits = .all) throws {
        let configuration = MLModelConfiguration()
        configuration.computeUnits = computeUnits
        self.variant = variant
        model = try variant.load(configuration)
        input = try makePixelBuffer(width: ModelInfo.inputWidth, height: ModelInfo.inputHeight)
    }

    /// The named outputs of the model, for a frame turned upright and stretched to its size.
    func predict(
        _ outputs: [String], from frame: CVPixelBuffer, orientation: CGImagePropertyOrientation
    ) throws -> [[Float]] {
        lock.lock()
        defer { lock.unlock() }
        try frame.resample(into: input, turn: Turn(exif: orientation.rawValue))
        let features = try MLDictionaryFeatureProvider(
            dictionary: ["image": MLFeatureValue(pixelBuffer: input)])
        let results = try model.prediction(from: features)
        return try outputs.map { name in
            guard let array = results.featureValue(for: name)?.multiArrayValue else {
                throw LocatorError.outputMissing(name)
            }
            return MLShapedArray<Float>(array).scalars
        }
    }
}
