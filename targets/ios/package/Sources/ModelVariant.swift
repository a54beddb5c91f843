import Foundation

extension ModelVariant {
    /// The variant for the device that this code runs on.
    public static var recommended: ModelVariant {
        var version = ProcessInfo.processInfo.operatingSystemVersion.majorVersion
        #if os(macOS)
            if version < 26 { version += 3 }  // macOS 14 has the Core ML of iOS 17.
        #endif
        return choose(identifier: modelIdentifier(), iOS: version)
    }

    /// The variant for a device such as "iPhone12,1", "iPad16,3" or "Mac16,10".
    public static func choose(identifier: String, iOS: Int) -> ModelVariant {
        let device = parse(identifier)
        let reached = profiles.last { profile in
            profile.since.map(parse).contains { first in
                first.family == device.family
                    && !device.numbers.lexicographicallyPrecedes(first.numbers)
            }
        }
        let choices = (reached ?? profiles[0]).choices
        return (choices.first { $0.iOS <= iOS } ?? choices[choices.count - 1]).variant
    }
}

/// For "iPad16,3", the family "iPad" and the numbers 16 and 3.
private func parse(_ identifier: String) -> (family: Substring, numbers: [Int]) {
    let numbers = identifier.split(whereSeparator: { !$0.isNumber }).compactMap { Int($0) }
    return (identifier.prefix(while: { !$0.isNumber }), numbers)
}

private func modelIdentifier() -> String {
    var system = utsname()
    uname(&system)
    var bytes = withUnsafeBytes(of: system.machine) { Array($0) }
    #if os(macOS) || targetEnvironment(macCatalyst)
        // On a Mac, uname gives only the architecture.
        var size = bytes.count
        sysctlbyname("hw.model", &bytes, &size, nil, 0)
    #endif
    return String(decoding: bytes.prefix(while: { $0 != 0 }), as: UTF8.self)
}
