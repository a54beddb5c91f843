import CoreML
import Foundation

extension DocumentLocator {
    /// The CPU and the Neural Engine, or only the CPU in the Simulator, where other choices can
    /// fail to load or give zeros. On iOS 15, which cannot leave out the GPU alone, it is `.all`.
    public static var recommendedComputeUnits: MLComputeUnits {
        #if targetEnvironment(simulator)
            return .cpuOnly
        #else
            if #available(iOS 16, macOS 13, *) { return .cpuAndNeuralEngine }
            return .all
        #endif
    }
}

/// Loads one variant's model. It is compiled on first use, and kept in the app's caches.
struct ModelLoader {
    private let variant: ModelVariant
    private let computeUnits: MLComputeUnits
    private let folder: URL

    init(_ variant: ModelVariant, computeUnits: MLComputeUnits) throws {
        self.variant = variant
        self.computeUnits = computeUnits
        let caches = try FileManager.default.url(
            for: .cachesDirectory, in: .userDomainMask, appropriateFor: nil, create: true)
        #if os(macOS) || targetEnvironment(macCatalyst)
            // Apps outside the sandbox share one folder, and must not remove each other's models.
            folder = caches.appendingPathComponent(
                Bundle.main.bundleIdentifier ?? ProcessInfo.processInfo.processName)
            try FileManager.default.createDirectory(at: folder, withIntermediateDirectories: true)
        #else
            folder = caches
        #endif
    }

    func load() async throws -> MLModel {
        if let model = try? await MLModel.load(contentsOf: cached, configuration: configuration) {
            return model
        }
        let compiled: URL
        if #available(iOS 16, macOS 13, *) {
            compiled = try await MLModel.compileModel(at: packagedModel())
        } else {
            compiled = try compileBlocking()
        }
        return try await MLModel.load(contentsOf: keep(compiled), configuration: configuration)
    }

    func loadBlocking() throws -> MLModel {
        if let model = try? MLModel(contentsOf: cached, configuration: configuration) {
            return model
        }
        return try MLModel(contentsOf: keep(compileBlocking()), configuration: configuration)
    }

    private var configuration: MLModelConfiguration {
        let configuration = MLModelConfiguration()
        configuration.computeUnits = computeUnits
        return configuration
    }

    private var cached: URL { folder.appendingPathComponent(variant.compiledName) }

    private func packagedModel() throws -> URL {
        let name = variant.file.name
        let found = Bundle.module.url(
            forResource: name, withExtension: "mlpackage", subdirectory: "Models")
        guard let found else { throw LocatorError.modelMissing(name) }
        return found
    }

    private func compileBlocking() throws -> URL { try MLModel.compileModel(at: packagedModel()) }

    /// Moves a newly compiled model into the caches if it can, and returns where it now is.
    private func keep(_ compiled: URL) -> URL {
        removeEarlierReleases()
        // The system may have purged part of an earlier copy, and another locator may be ahead.
        try? FileManager.default.removeItem(at: cached)
        return (try? FileManager.default.moveItem(at: compiled, to: cached)) != nil ? cached : compiled
    }

    private func removeEarlierReleases() {
        let current = ModelVariant.allCases.map(\.compiledName)
        let pattern = "^\(ModelInfo.name)(-[a-z0-9]+)*-[0-9a-f]{16}\\.mlmodelc$"
        let names = (try? FileManager.default.contentsOfDirectory(atPath: folder.path)) ?? []
        for name in names where !current.contains(name) {
            guard name.range(of: pattern, options: .regularExpression) != nil else { continue }
            try? FileManager.default.removeItem(at: folder.appendingPathComponent(name))
        }
    }
}

extension ModelVariant {
    fileprivate var compiledName: String { "\(file.name)-\(file.digest).mlmodelc" }
}
