import CoreGraphics
import CoreVideo
import Foundation
import ImageIO
import LDRNetFrameCore

/// The pixels that an app hands in.
enum Frame {
    case buffer(CVPixelBuffer)
    case image(CGImage)

    /// Describes the pixels to the core. The description is valid only while `body` runs.
    func described<Value>(rotation: Int32 = 0, _ body: (inout ldrnet_frame) throws -> Value) throws -> Value {
        var frame = ldrnet_frame()
        frame.rotation = rotation
        switch self {
        case .buffer(let buffer):
            return try buffer.locked(.readOnly) {
                try buffer.describe(&frame)
                return try body(&frame)
            }
        case .image(let image):
            // Drawing gives 8-bit sRGB, whatever the image's own depth and colour space are.
            let canvas = try Canvas(width: image.width, height: image.height)
            return try withExtendedLifetime(canvas) {
                canvas.context.draw(image, in: CGRect(x: 0, y: 0, width: image.width, height: image.height))
                (frame.width, frame.height) = (Int32(image.width), Int32(image.height))
                frame.format = Int32(LDRNET_RGBA.rawValue)
                frame.planes.0 = plane(canvas.pixels, rows: image.height, rowBytes: canvas.context.bytesPerRow)
                return try body(&frame)
            }
        }
    }
}

/// A bitmap of RGBA pixels in sRGB, whose alpha is ignored.
struct Canvas {
    let context: CGContext
    let pixels: UnsafeMutableRawPointer

    init(width: Int, height: Int) throws {
        guard min(width, height) >= 1, max(width, height) <= Int(LDRNET_MAX_FRAME_SIDE) else {
            throw LocatorError.invalid(
                "An image's width and height must be from 1 to \(LDRNET_MAX_FRAME_SIDE), not \(width) and \(height).")
        }
        guard let space = CGColorSpace(name: CGColorSpace.sRGB),
            let context = CGContext(
                data: nil, width: width, height: height, bitsPerComponent: 8, bytesPerRow: 0,
                space: space, bitmapInfo: CGImageAlphaInfo.noneSkipLast.rawValue),
            let pixels = context.data
        else { throw LocatorError.outOfMemory }
        self.context = context
        self.pixels = pixels
    }
}

extension CGImagePropertyOrientation {
    /// The clockwise turn that makes a frame upright, before it is mirrored from left to right.
    var rotation: Int32 {
        switch self {
        case .right, .leftMirrored: return 90
        case .down, .downMirrored: return 180
        case .left, .rightMirrored: return 270
        default: return 0
        }
    }

    var isMirrored: Bool { [.upMirrored, .downMirrored, .leftMirrored, .rightMirrored].contains(self) }
}

func makePixelBuffer(width: Int, height: Int) throws -> CVPixelBuffer {
    // Backed by an IOSurface, the Neural Engine reads it without a copy.
    let attributes = [kCVPixelBufferIOSurfacePropertiesKey: [String: Int]()] as CFDictionary
    var buffer: CVPixelBuffer?
    let status = CVPixelBufferCreate(
        nil, width, height, kCVPixelFormatType_32BGRA, attributes, &buffer)
    guard let buffer else { throw LocatorError.pixelBuffer(status) }
    return buffer
}

extension CVPixelBuffer {
    func locked<Value>(_ flags: CVPixelBufferLockFlags, _ body: () throws -> Value) throws -> Value {
        let status = CVPixelBufferLockBaseAddress(self, flags)
        guard status == kCVReturnSuccess else { throw LocatorError.pixelBuffer(status) }
        defer { CVPixelBufferUnlockBaseAddress(self, flags) }
        return try body()
    }

    func address(ofPlane plane: Int? = nil) throws -> UnsafeMutableRawPointer {
        let start =
            plane.flatMap { CVPixelBufferGetBaseAddressOfPlane(self, $0) }
            ?? CVPixelBufferGetBaseAddress(self)
        guard let start else { throw LocatorError.pixelBuffer(kCVReturnInvalidArgument) }
        return start
    }

    fileprivate func describe(_ frame: inout ldrnet_frame) throws {
        let (height, format) = (CVPixelBufferGetHeight(self), CVPixelBufferGetPixelFormatType(self))
        frame.width = Int32(clamping: CVPixelBufferGetWidth(self))
        frame.height = Int32(clamping: height)
        switch format {
        case kCVPixelFormatType_32BGRA, kCVPixelFormatType_32ARGB:
            // ARGB is RGB that starts one byte later.
            let isBGRA = format == kCVPixelFormatType_32BGRA
            frame.format = Int32((isBGRA ? LDRNET_BGRA : LDRNET_RGB).rawValue)
            frame.planes.0 = try plane(
                address(), rows: height, rowBytes: CVPixelBufferGetBytesPerRow(self),
                pixelBytes: 4, skipping: isBGRA ? 0 : 1)
        case kCVPixelFormatType_420YpCbCr8BiPlanarFullRange,
            kCVPixelFormatType_420YpCbCr8BiPlanarVideoRange:
            func channel(_ index: Int, skipping: Int) throws -> ldrnet_plane {
                try plane(
                    address(ofPlane: index), rows: CVPixelBufferGetHeightOfPlane(self, index),
                    rowBytes: CVPixelBufferGetBytesPerRowOfPlane(self, index),
                    pixelBytes: index == 0 ? 1 : 2, skipping: skipping)
            }
            let fullRange = format == kCVPixelFormatType_420YpCbCr8BiPlanarFullRange
            frame.format = Int32(colourFormat(fullRange: fullRange).rawValue)
            frame.planes = try (channel(0, skipping: 0), channel(1, skipping: 0), channel(1, skipping: 1))
        default:
            throw LocatorError.unsupportedPixelFormat(format)
        }
    }

    /// The colour matrix that the frame is tagged with, or BT.601.
    private func colourFormat(fullRange: Bool) -> ldrnet_format {
        let tag = CVBufferCopyAttachment(self, kCVImageBufferYCbCrMatrixKey, nil) as? String
        // The core has no matrix for BT.2020, which differs little from BT.709.
        if tag == (kCVImageBufferYCbCrMatrix_ITU_R_709_2 as String)
            || tag == (kCVImageBufferYCbCrMatrix_ITU_R_2020 as String)
        {
            return fullRange ? LDRNET_YUV_709_FULL : LDRNET_YUV_709_VIDEO
        }
        return fullRange ? LDRNET_YUV_FULL : LDRNET_YUV_VIDEO
    }
}

private func plane(
    _ start: UnsafeMutableRawPointer, rows: Int, rowBytes: Int, pixelBytes: Int32 = 0, skipping: Int = 0
) -> ldrnet_plane {
    ldrnet_plane(
        data: UnsafePointer((start + skipping).assumingMemoryBound(to: UInt8.self)),
        size: rows * rowBytes - skipping, row_stride: Int32(clamping: rowBytes),
        pixel_stride: pixelBytes)
}
