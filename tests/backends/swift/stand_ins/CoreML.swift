// What the package uses of Core ML, for hosts without it. A prediction prints the model's name and
// image as a line of JSON, and reads the outputs that the test's simulation sends back.
import CoreVideo
import Foundation

public enum MLComputeUnits { case cpuOnly, cpuAndGPU, all, cpuAndNeuralEngine }

public final class MLModelConfiguration {
    public var computeUnits = MLComputeUnits.all
    public init() {}
}

public struct MLMultiArray { let values: [Float] }

public struct MLShapedArray<Scalar> {
    public let scalars: [Float]
    public init(_ array: MLMultiArray) { scalars = array.values }
}

public final class MLFeatureValue {
    public var multiArrayValue: MLMultiArray?
    var image: CVPixelBuffer?
    public init(pixelBuffer: CVPixelBuffer) { image = pixelBuffer }
    init(_ values: [Float]) { multiArrayValue = MLMultiArray(values: values) }
}

public final class MLDictionaryFeatureProvider {
    let dictionary: [String: Any]
    public init(dictionary: [String: Any]) throws { self.dictionary = dictionary }
    public func featureValue(for name: String) -> MLFeatureValue? {
        dictionary[name] as? MLFeatureValue
    }
}

public final class MLModel {
    let name: String

    public static func compileModel(at package: URL) throws -> URL {
        _ = try Data(contentsOf: package.appendingPathComponent("Manifest.json"))
        let compiled = FileManager.default.temporaryDirectory.appendingPathComponent("\(UUID())")
        try package.lastPathComponent.write(to: compiled, atomically: true, encoding: .utf8)
        FileHandle.standardError.write(Data("compiled \(package.lastPathComponent)\n".utf8))
        return compiled
    }

    public static func compileModel(at package: URL) async throws -> URL {
        try { try compileModel(at: package) }()
    }

    public static func load(contentsOf compiled: URL, configuration: MLModelConfiguration) async throws -> MLModel {
        try MLModel(contentsOf: compiled, configuration: configuration)
    }

    public init(contentsOf compiled: URL, configuration: MLModelConfiguration) throws {
        name = try String(contentsOf: compiled, encoding: .utf8)
    }

    public func prediction(from input: MLDictionaryFeatureProvider) throws -> MLDictionaryFeatureProvider {
        let image = input.featureValue(for: "image")!.image!
        CVPixelBufferLockBaseAddress(image, .readOnly)
        defer { CVPixelBufferUnlockBaseAddress(image, .readOnly) }
        let bgra = (0..<CVPixelBufferGetHeight(image)).map { row -> [UInt8] in
            let start = CVPixelBufferGetBaseAddress(image)! + row * CVPixelBufferGetBytesPerRow(image)
            return Array(UnsafeRawBufferPointer(start: start, count: 4 * CVPixelBufferGetWidth(image)))
        }
        let question = "{\"model\": \"\(name)\", \"bgra\": \(bgra)}\n"
        FileHandle.standardOutput.write(Data(question.utf8))
        let answer = try JSONDecoder().decode([String: [Float]].self, from: Data(readLine()!.utf8))
        return try MLDictionaryFeatureProvider(dictionary: answer.mapValues { MLFeatureValue($0) })
    }
}
