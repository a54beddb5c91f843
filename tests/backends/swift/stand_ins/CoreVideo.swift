// What the package and the driver use of Core Video, for hosts without it. As in the real one, rows
// are padded, and memory can be reached only while the buffer is locked.
import Foundation

public typealias OSType = UInt32
public typealias CVReturn = Int32
public typealias CFString = String
public typealias CFDictionary = [String: Any]

public let kCVReturnSuccess: CVReturn = 0
public let kCVReturnInvalidArgument: CVReturn = -6661
public let kCVPixelFormatType_32ARGB: OSType = 0x20
public let kCVPixelFormatType_32BGRA: OSType = 0x4247_5241
public let kCVPixelFormatType_420YpCbCr8BiPlanarFullRange: OSType = 0x3432_3066
public let kCVPixelFormatType_420YpCbCr8BiPlanarVideoRange: OSType = 0x3432_3076
public let kCVPixelBufferIOSurfacePropertiesKey = "IOSurfaceProperties"
public let kCVImageBufferYCbCrMatrixKey = "CVImageBufferYCbCrMatrix"
public let kCVImageBufferYCbCrMatrix_ITU_R_709_2 = "ITU_R_709_2"
public let kCVImageBufferYCbCrMatrix_ITU_R_2020 = "ITU_R_2020"

public enum CVAttachmentMode { case shouldPropagate }

public struct CVPixelBufferLockFlags: OptionSet {
    public let rawValue: Int
    public init(rawValue: Int) { self.rawValue = rawValue }
    public static let readOnly = CVPixelBufferLockFlags(rawValue: 1)
}

public final class CVPixelBuffer {
    let width: Int, height: Int, format: OSType, planar: Bool, rowBytes: Int
    let memory: UnsafeMutableRawPointer
    var locks = 0
    var attachments: [String: Any] = [:]

    init(_ width: Int, _ height: Int, _ format: OSType) {
        (self.width, self.height, self.format) = (width, height, format)
        planar = format >> 8 == 0x34_3230
        rowBytes = (width * (planar ? 1 : 4) / 64 + 1) * 64
        memory = .allocate(byteCount: 3 * (height + 1) * rowBytes, alignment: 64)
    }

    deinit { memory.deallocate() }
}

public func CVPixelBufferCreate(
    _ allocator: AnyObject?, _ width: Int, _ height: Int, _ format: OSType,
    _ attributes: CFDictionary?, _ result: UnsafeMutablePointer<CVPixelBuffer?>
) -> CVReturn {
    result.pointee = CVPixelBuffer(width, height, format)
    return kCVReturnSuccess
}

@discardableResult
public func CVPixelBufferLockBaseAddress(_ b: CVPixelBuffer, _: CVPixelBufferLockFlags) -> CVReturn {
    b.locks += 1
    return kCVReturnSuccess
}

@discardableResult
public func CVPixelBufferUnlockBaseAddress(_ b: CVPixelBuffer, _: CVPixelBufferLockFlags) -> CVReturn {
    b.locks -= 1
    return kCVReturnSuccess
}

public func CVPixelBufferGetWidth(_ b: CVPixelBuffer) -> Int { b.width }
public func CVPixelBufferGetHeight(_ b: CVPixelBuffer) -> Int { b.height }
public func CVPixelBufferGetPixelFormatType(_ b: CVPixelBuffer) -> OSType { b.format }
public func CVPixelBufferIsPlanar(_ b: CVPixelBuffer) -> Bool { b.planar }
public func CVPixelBufferGetBytesPerRow(_ b: CVPixelBuffer) -> Int { b.planar ? 0 : b.rowBytes }

public func CVPixelBufferGetHeightOfPlane(_ b: CVPixelBuffer, _ plane: Int) -> Int {
    b.planar ? (b.height + plane) >> plane : 0
}

public func CVPixelBufferGetBytesPerRowOfPlane(_ b: CVPixelBuffer, _ plane: Int) -> Int {
    b.planar ? b.rowBytes * (plane + 1) : 0
}

public func CVPixelBufferGetBaseAddress(_ b: CVPixelBuffer) -> UnsafeMutableRawPointer? {
    b.locks > 0 && !b.planar ? b.memory : nil
}

public func CVPixelBufferGetBaseAddressOfPlane(
    _ b: CVPixelBuffer, _ plane: Int
) -> UnsafeMutableRawPointer? {
    b.locks > 0 && b.planar ? b.memory + plane * b.height * b.rowBytes : nil
}

public func CVBufferSetAttachment(_ b: CVPixelBuffer, _ key: CFString, _ value: Any, _: CVAttachmentMode) {
    b.attachments[key] = value
}

public func CVBufferCopyAttachment(
    _ b: CVPixelBuffer, _ key: CFString, _: UnsafeMutablePointer<CVAttachmentMode>?
) -> Any? {
    b.attachments[key]
}
