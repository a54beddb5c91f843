import CoreML
import Foundation

extension ModelVariant {
    /// The variant for the device that this code runs on.
    public static var recommended: ModelVariant {
        var system = utsname()
        uname(&system)
        let identifier = withUnsafeBytes(of: system.machine) { bytes in
            String(decoding: bytes.prefix { $0 != 0 }, as: UTF8.self)
        }
        var version = ProcessInfo.processInfo.operatingSystemVersion.majorVersion
        #if os(macOS)
            version += 3  // macOS 14 has the Core ML of iOS 17.
        #endif
        return choose(identifier: identifier, iOS: version)
    }

    /// The variant for a device such as "iPhone12,1".
    public static func choose(identifier: String, iOS: Int) -> ModelVariant {
        let digits = identifier.dropFirst("iPhone".count).prefix { $0 != "," }
        let generation = identifier.hasPrefix("iPhone") ? Int(digits) ?? 0 : 0
        let choices = (profiles.last { $0.generation <= generation } ?? profiles[0]).choices
        return (choices.first { $0.iOS <= iOS } ?? choices[choices.count - 1]).variant
    }

    /// Loads the model. It is compiled on first use, and kept in the app's caches.
    func load(_ configuration: MLModelConfiguration) throws -> MLModel {
        let files = FileManager.default
        let caches = try files.url(
            for: .cachesDirectory, in: .userDomainMask, appropriateFor: nil, create: true)
        let cached = caches.appendingPathComponent("\(file.name)-\(file.digest).mlmodelc")
        if let model = try? MLModel(contentsOf: cached, configuration: configuration) {
            return model
        }
        guard
            let package = Bundle.module.url(
                forResource: file.name, withExtension: "mlpackage", subdirectory: "Models")
        else { throw LocatorError.modelMissing(file.name) }

        let compiled = try MLModel.compileModel(at: package)
        // The system may have purged part of an earlier copy, and another locator may be ahead.
        try? files.removeItem(at: cached)
        let kept = (try? files.moveItem(at: compiled, to: cached)) != nil
        return try MLModel(contentsOf: kept ? cached : compiled, configuration: configuration)
    }
}
